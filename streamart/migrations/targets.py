"""Format 3 stores targets and predictions as floats, and counts by stratum instead of by class."""

import numpy as np

from streamart.migrations.renames import rename_keys
from streamart.migrations.snapshots import ModelSnapshot

_CHILDREN_WITH_STRATA = ("row_sample.", "calendar_gate.")
_SCHEDULER_DIMENSIONS = {
    "#labels": "#strata",
    "delay_estimator.#labels": "delay_estimator.#strata",
    "pending_rows.#labels": "pending_rows.#output_width",
    "pending_rows.prediction_cache.#labels": "pending_rows.prediction_cache.#output_width",
}


def convert_class_indexes(snapshot: ModelSnapshot) -> None:
    """Convert the state of a model, of `FeatureWatch` or of `LateLabels`, after the renames."""
    state = snapshot.state
    for name in {"row_sample.targets", "pending_rows.targets"} & state.keys():
        state[name] = np.asarray(state[name], np.float64)
    if snapshot.class_name == "LateLabels":
        rename_keys(state, _SCHEDULER_DIMENSIONS)
        name = "pending_rows.prediction_cache.predictions"
        state[name] = np.where(state[name] < 0, np.nan, state[name])
    elif "n_classes" in state:
        names = [name for name in state if name.startswith(_CHILDREN_WITH_STRATA)]
        rename_keys(state, {name: name.replace("#classes", "#strata") for name in names})
        state["#strata"], state["n_strata"] = state["#classes"], state["n_classes"]
    if snapshot.class_name == "FeatureWatch":  # It had one class, for a dummy label.
        del state["#classes"], state["n_classes"]
        snapshot.labels = []
