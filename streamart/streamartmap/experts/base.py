"""The interface of an expert."""

from typing import NamedTuple

from streamart.jit import Array, State, kernel
from streamart.streamartmap.expert_outputs import ExpertOutputs
from streamart.streamartmap.space.axes import Axes
from streamart.streamartmap.space.normalized_features import NormalizedFeatures


class CapacityHint(NamedTuple):
    """The sizes and statistics from which an expert allocates its arrays."""

    n_rows: int  # learned so far
    horizon_rows: int  # the stream length to allocate for; the next hint comes within as many rows
    n_classes: int  # rounded up, if large
    n_columns: int
    has_categories: bool
    repeat_rates: dict[int, float | None]  # `RunningScaler.repeat_rate` by axis; None if numeric
    sample_points: Array  # [node, axis], in the input's units but with an arbitrary origin


class Expert(State):
    """An ensemble member with one or more declared outputs. See docs/internals/new-expert.md."""

    def predict(self, features: NormalizedFeatures, axes: Axes, outputs: ExpertOutputs) -> None:
        """Write each declared output to `outputs.probabilities`. It must write no saved field."""
        raise NotImplementedError

    def learn(self, features: NormalizedFeatures, axes: Axes, outputs: ExpertOutputs) -> None:
        """Learn `outputs.label` for the last predicted row. `outputs.errors` is up to date."""
        raise NotImplementedError

    @kernel(inline=True)
    def is_active(self, outputs: ExpertOutputs) -> bool:
        """Return whether the expert predicts and learns the current row."""
        return True

    @kernel
    def replay(self, features: NormalizedFeatures, axes: Axes, outputs: ExpertOutputs) -> None:
        """Learn a node as an extra row. It is loaded in `axes`, but not in `features`."""

    @kernel
    def adjust_output_weights(self, weights: Array) -> None:
        """Modify the mixer's `weights` of this expert's outputs before the scheduler uses them."""

    @kernel
    def handle_drift(self) -> None:
        """Respond to an abrupt increase of the error rate."""

    @kernel
    def clear_axis(self, a: int) -> None:
        """Reset the parameters of axis `a`, which has been assigned to a new column."""

    def ensure_capacity(self, hint: CapacityHint) -> None:
        """Grow the expert's arrays. It must be idempotent."""
