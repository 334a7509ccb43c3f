"""The migrations of models from format 1 to format 2."""

from typing import Any

import numpy as np

from streamart.migrations.snapshots import ModelSnapshot

_EXPERT_PREFIXES = {
    "long": "memory.long",
    "medium": "memory.medium",
    "short": "memory.short",
    "gaussians": "voters.gaussians",
    "line": "voters.linear",
    "steps": "voters.linear.steps",
    "triples": "voters.triples",
    "network": "voters.network",
}
_OUTPUT_WEIGHTS = {  # for delayed labels, in the order of the mixer's weights
    "memory.long_seat": 1.0,
    "memory.flat_seat": 1.0,
    "memory.medium_seat": 0.2,
    "memory.short_seat": 0.0,
    "voters.gaussians.seat": 0.1,
    "voters.linear.line_seat": 0.5,
    "voters.linear.steps_seat": 0.5,
    "voters.triples.seat": 0.5,
    "voters.network.seat": 0.1,
}
_KEYS_PER_COLUMN = 16
_VERBATIM_MODE = 1
_DISABLED_LIMITS = {"reach": None, "force_margin": None, "max_idle": None}
_DISABLED_OPTIONS = {"voting": False, "relevance": False, "alarm": False}
_ARTMAP_PARAMETERS: dict[str, dict[str, Any]] = {
    "ALSLMAP": _DISABLED_OPTIONS,
    "FuzzyARTMAP": _DISABLED_OPTIONS,
    "HypersphereARTMAP": _DISABLED_OPTIONS,
    "GaussianARTMAP": {"voting": False},
    "ExplicitImplicitARTMAP": _DISABLED_OPTIONS | _DISABLED_LIMITS,
}


def assign_output_indexes(snapshot: ModelSnapshot) -> None:
    """Group the experts, and store each one's output index and each column's first hash key."""
    if snapshot.class_name != "StreamARTMAP":
        return
    state = snapshot.state
    for name in list(state):
        prefix, _, suffix = name.partition(".")
        if prefix in _EXPERT_PREFIXES:
            state[f"{_EXPERT_PREFIXES[prefix]}.{suffix}"] = state.pop(name)
    intercepts, squares = state["voters.linear.intercepts"]
    state |= {"voters.linear.intercepts": intercepts, "voters.linear.intercept_squares": squares}
    state |= {name: index for index, name in enumerate(_OUTPUT_WEIGHTS)}
    state["signals.first_key"] = state["signals.rank"].clip(min=0) * _KEYS_PER_COLUMN
    snapshot.added_fields.add("ballot")


def migrate_mixer_weights(snapshot: ModelSnapshot) -> None:
    """Move the weights to format 2's legacy mixer, and add its new experts and class weights."""
    if snapshot.class_name != "StreamARTMAP":
        return
    state, weights = snapshot.state, np.array(list(_OUTPUT_WEIGHTS.values()))
    linear, logarithmic = state.pop("mixer.weights")
    delayed = np.zeros_like(linear)
    delayed[: len(weights)] = weights / weights.sum()
    legacy_mixer = {"share": 1.0, "plain": linear, "logarithmic": logarithmic, "cautious": delayed}
    state |= {f"mixer.heritage.{name}": value for name, value in legacy_mixer.items()}
    state["mixer.heritage.#classes"] = state["weights.#classes"] = state["#classes"]
    state["mixer.counts"] = state["memory.long.class_sizes"].astype(np.float32)
    state["weights.means"] = np.full(state["#classes"], np.exp(state.pop("log_weight")))
    del state["mixer.squares"]  # the old mixer's step sizes
    snapshot.added_fields |= {"mixer.fresh", "mixer.late", "mixer.is_started", "mixer.is_late"}
    snapshot.added_fields |= {"weights.counts", "weights.are_used", "sized_axes", "sized_classes"}
    snapshot.added_fields |= {"voters.recent", "voters.trees", "sized_at"}
    snapshot.added_fields |= {f"memory.{name}.is_stunted" for name in ("long", "medium", "short")}


def set_verbatim_parse_mode(snapshot: ModelSnapshot) -> None:
    """Keep parsing the learned features as format 1 did, without timestamps, long ids or text."""
    parse_modes = np.zeros(len(snapshot.state["row.nominal"]), np.int8)
    parse_modes[: len(snapshot.columns)] = _VERBATIM_MODE
    snapshot.state["row.readings"] = parse_modes
    snapshot.added_fields |= {"row.hidden", "trials", "scale.trend"}
    if snapshot.class_name == "StreamARTMAP":
        snapshot.added_fields.add("words")
    if snapshot.class_name == "SVFuzzyClassifier":
        snapshot.added_fields.add("thinning")


def add_neighbor_voting(snapshot: ModelSnapshot) -> None:
    """Add format 2's voting, feature relevance, drift detection and per-class calibration.

    The new options are disabled, so that the model's predictions do not change. A pickled user
    subclass has the class name "ARTMAP", and none of these parameters.
    """
    if snapshot.class_name not in _ARTMAP_PARAMETERS and snapshot.class_name != "ARTMAP":
        return
    snapshot.parameters |= _ARTMAP_PARAMETERS.get(snapshot.class_name, {})
    snapshot.added_fields |= {"odds", "neighbours", "jumps", "n_let_go", "new_node_errors"}
    snapshot.added_fields |= {"relevance.#columns", "relevance.logarithms"}
    snapshot.state["relevance.#padded"] = -(-snapshot.state["#columns"] // 16) * 16
    snapshot.added_fields |= {"probe.heeds_presence", "widening"}


def add_row_sample(snapshot: ModelSnapshot) -> None:
    """Add an empty row sample, for attributions, importances and novelty."""
    snapshot.added_fields.add("history")


def make_all_columns_dense(snapshot: ModelSnapshot) -> None:
    """Declare all columns dense. Format 2 can store the later columns as sparse entries."""
    if snapshot.class_name != "SVFuzzyClassifier":
        return
    for name in ("#lines", "window.#lines", "space.#lines"):
        snapshot.state[name] = snapshot.state["#columns"]
    snapshot.added_fields |= {"window.#entries", "window.entry_columns", "window.entry_values"}
    snapshot.added_fields |= {"window.queued_entry_columns", "window.queued_entry_values"}
