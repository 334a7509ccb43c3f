"""Snapshots: the plain data of saved objects, on which migrations operate."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any, NamedTuple


@dataclass
class ModelSnapshot:
    """A model from a saved file, a run's state, a Spark checkpoint or a pickle.

    `state` has the compiled fields by dotted name, where `#name` is the size of a dimension.
    `added_fields` names the fields, dimensions or child states that are newer than the file, and
    keep the values of an untrained model.
    """

    class_name: str
    parameters: dict[str, Any]  # A wrapper's `model` is an instance that is already migrated.
    columns: list[tuple[Hashable, bool]]  # the name of each column, and whether it is nominal
    labels: list[Any]  # by class index
    categories: list[str]  # by category code
    state: Any  # a `Dump` or a dict, and always a dict during a migration
    added_fields: set[str] = field(default_factory=set)
    ids: list[Hashable] = field(default_factory=list)  # of a wrapper's pending and queued rows


class LegacyStep(NamedTuple):
    """A journal event of a format-1 run, which learned each label on arrival."""

    seq: int
    row_seq: int  # of the event with the features, which differs from `seq` for a delayed label
    x: dict[str, Any]
    label: Any


@dataclass
class LegacyRunData:
    """The data to replay for a format-1 run, whose model had no `LateLabels` wrapper."""

    steps: list[LegacyStep]  # the accepted events that the saved model has not processed
    pending_rows: dict[str, tuple[int, dict[str, Any]]]  # (seq, features) by id, after `steps`
    sent_predictions: dict[int, Any]  # by seq, for the rows that were pending before `steps`
    last_seq: int  # the sequence number of the last stored event


@dataclass
class RunSnapshot:
    """The state of a run, without the keys' models, which are migrated as they are loaded."""

    summary: dict[str, Any]  # settings and counts
    artifacts: dict[str, bytes]  # saved models by name
    # The (sequence number, record) pairs of the tables `journal` and, in format 1, `waiting`
    journal: list[tuple[int, bytes]]
    pending_records: list[tuple[int, bytes]] = field(default_factory=list)
    legacy_data: LegacyRunData | None = None  # set by a migration, never stored


@dataclass
class PickleSnapshot:
    """The renames to apply when unpickling a model from a Spark checkpoint.

    Modules and classes are keyed by their pickled names. Instance attributes are keyed by the
    current module and name of a class, and apply to its subclasses too.
    """

    renamed_modules: dict[str, str] = field(default_factory=dict)
    renamed_classes: dict[tuple[str, str], str] = field(default_factory=dict)
    renamed_attributes: dict[tuple[str, str], dict[str, str]] = field(default_factory=dict)
