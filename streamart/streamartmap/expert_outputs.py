"""The experts' class probabilities for the current row, and their errors."""

from typing import Any

import numpy as np

from streamart.jit import Array, State, array, child, kernel, scalar
from streamart.jit.structs.fields import ScalarField
from streamart.kernels.gradients import compute_residuals, softmax
from streamart.kernels.simd import LANES
from streamart.streamartmap.expert_scheduler import ExpertScheduler

MAX_EXPERT_OUTPUTS = LANES - 1  # The mixer's weights, with one for the prior, fill one vector.
MIXED_OUTPUT_INDEX = MAX_EXPERT_OUTPUTS  # the index of the mixer's result
UNASSIGNED_INDEX = -1


class OutputIndexField(ScalarField):
    """An index into `ExpertOutputs`. It is saved, so declarations may be reordered."""

    def __init__(self, title: str, initial_weight: float, suspendable: bool) -> None:
        super().__init__(UNASSIGNED_INDEX, saved=True, upper_bound=None)
        self.title, self.initial_weight, self.suspendable = title, initial_weight, suspendable


def declare_output(title: str, initial_weight: float, suspendable: bool = False) -> Any:
    """Return a field that holds the index of an expert output, named `title` in `debug_one`.

    `initial_weight` is relative to the long-term prototypes' 1. Use 0 for an output that soon
    becomes stale, which excludes it from the slow mixer. A `suspendable` output is suspended while
    its weight is low, so its expert must check `ExpertOutputs.is_active`.
    """
    return OutputIndexField(title, initial_weight, suspendable)


class ExpertOutputs(State):
    """`probabilities[output, class]` and `errors[output, class]`, and the training target."""

    scheduler: ExpertScheduler = child(ExpertScheduler)
    n_outputs: int = scalar(0, saved=False)
    n_classes: int = scalar(0, saved=False)
    label: int = scalar(0, saved=False)  # of the row being learned
    weight: float = scalar(1.0, saved=False)
    probabilities: Array = array(np.float32, MIXED_OUTPUT_INDEX + 1, "classes", saved=False)
    errors: Array = array(np.float32, MIXED_OUTPUT_INDEX + 1, "classes", saved=False)

    @kernel(inline=True)
    def is_active(self, index: int) -> bool:
        return not self.scheduler.suspended_periods[index]

    @kernel
    def apply_softmax(self, index: int) -> None:
        """Convert the logits in `probabilities[index]` to probabilities."""
        softmax(self.probabilities, index, self.n_classes)

    @kernel
    def compute_errors(self, index: int) -> None:
        """Set `errors[index]` to `weight * (one_hot(label) - probabilities[index])`."""
        label, weight = self.label, self.weight
        compute_residuals(self.probabilities, index, label, weight, self.n_classes, self.errors)
