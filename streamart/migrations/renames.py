"""Format 3 renames saved fields, dimensions and the keys of a run's state, and changes no value."""

from collections.abc import Mapping
from typing import Any

from streamart.migrations.field_names import DIMENSION_RENAMES, FIELD_RENAMES_BY_MODEL, FieldRenames
from streamart.migrations.snapshots import ModelSnapshot, RunSnapshot

# A pickled wrapper contains a `ModelSnapshot` instance, with the attribute names of its format.
_SNAPSHOT_ATTRIBUTE_RENAMES = {"kind": "class_name", "added": "added_fields"}

KEY_STATISTICS_RENAMES = {"n_lines": "n_events", "sent": "legacy_predictions"}
"""For the header of a key's model. It has no version, so these apply whenever one is loaded."""

_ARTIFACT_RENAMES = {"origin": "template", "watch": "drift_detector", "budget": "query_budget"}
_SUMMARY_RENAMES = {
    "scores": "metrics",
    "usual_fields": "field_statistics",
    "unsaved": "dirty_keys",
    "bookmarks": "offsets",
}
_RENAMES_BY_SUMMARY_SECTION = {
    "counts": {
        "refused": "n_rejected",
        "last_label_at": "last_label_time",
        "expired_before": "n_legacy_expired",
    },
    "metrics": {
        "n_wrong": "n_errors",
        "n_graded": "n_loss_samples",
        "loss": "total_loss",
        "labelled": "label_counts",
        "missed": "false_negatives",
        "mistaken": "false_positives",
    },
    "field_statistics": {
        "latest": "latest_fields",
        "n_latest": "n_latest_rows",
        "labels_come_late": "has_delayed_labels",
    },
}


def rename_model_fields(snapshot: ModelSnapshot) -> None:
    """Rename the paths in `snapshot.state` and `snapshot.added_fields`."""
    rename_keys(vars(snapshot), _SNAPSHOT_ATTRIBUTE_RENAMES)
    renames = FIELD_RENAMES_BY_MODEL.get(snapshot.class_name, {})
    snapshot.state = {rename_path(path, renames): value for path, value in snapshot.state.items()}
    snapshot.added_fields = {rename_path(path, renames) for path in snapshot.added_fields}


def rename_run_keys(snapshot: RunSnapshot) -> None:
    """Rename the artifacts, the sections of the summary and the keys in those sections."""
    rename_keys(snapshot.artifacts, _ARTIFACT_RENAMES)
    rename_keys(snapshot.summary, _SUMMARY_RENAMES)
    for section, renames in _RENAMES_BY_SUMMARY_SECTION.items():
        rename_keys(snapshot.summary[section], renames)


def rename_path(path: str, renames: FieldRenames) -> str:
    """Return the format-3 name of the dotted `path` inside the state that `renames` describes."""
    if path.startswith("#"):
        return f"#{DIMENSION_RENAMES.get(path[1:], path[1:])}"
    name, separator, child_path = path.partition(".")
    entry = renames.get(name, name)
    new_name, child_renames = (entry, {}) if isinstance(entry, str) else entry
    return f"{new_name}.{rename_path(child_path, child_renames)}" if separator else new_name


def rename_keys(values: dict[str, Any], renames: Mapping[str, str]) -> None:
    """Rename, in place, the keys of `values` that are in `renames`."""
    values.update({new: values.pop(old) for old, new in renames.items() if old in values})
