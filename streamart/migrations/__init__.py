"""The migrations that upgrade data from an earlier format version to the current one.

A migration changes a snapshot in place. It imports no constant or class of the models, since those
keep changing, and its strings are the field names of the formats that it converts.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from streamart.migrations import models, pickles, renames, runs, targets
from streamart.migrations.snapshots import LegacyRunData, ModelSnapshot, PickleSnapshot, RunSnapshot

__all__ = [
    "FORMAT_VERSION",
    "MIGRATIONS",
    "LegacyRunData",
    "Migration",
    "ModelSnapshot",
    "PickleSnapshot",
    "RunSnapshot",
    "migrate",
]

FORMAT_VERSION = 3
"""Shared by saved models, run states and Spark state. Increment it when any of them changes."""


class Migration(NamedTuple):
    """A function to `apply` to each `snapshot_class` instance that is older than `version`."""

    version: int
    snapshot_class: type
    apply: Callable[[Any], None]


MIGRATIONS: list[Migration] = [
    Migration(2, RunSnapshot, runs.migrate_pending_rows),
    Migration(2, PickleSnapshot, pickles.rename_stream_package),
    Migration(2, ModelSnapshot, models.assign_output_indexes),
    Migration(2, ModelSnapshot, models.set_verbatim_parse_mode),
    Migration(2, ModelSnapshot, models.migrate_mixer_weights),
    Migration(2, ModelSnapshot, models.add_neighbor_voting),
    Migration(2, ModelSnapshot, models.add_row_sample),
    Migration(2, ModelSnapshot, models.make_all_columns_dense),
    Migration(3, ModelSnapshot, renames.rename_model_fields),
    Migration(3, ModelSnapshot, targets.convert_class_indexes),
    Migration(3, RunSnapshot, renames.rename_run_keys),
    Migration(3, RunSnapshot, runs.add_event_metadata),
    Migration(3, PickleSnapshot, pickles.rename_classes_and_attributes),
]


def migrate(snapshot: object, version: int) -> None:
    """Upgrade `snapshot` in place, from format `version` to FORMAT_VERSION."""
    if version < FORMAT_VERSION and isinstance(snapshot, ModelSnapshot):
        snapshot.state = dict(snapshot.state)
    for migration in sorted(MIGRATIONS, key=lambda migration: migration.version):
        if version < migration.version and isinstance(snapshot, migration.snapshot_class):
            migration.apply(snapshot)
