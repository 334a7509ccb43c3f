"""Learning without targets."""

import math
from typing import Any

from streamart.jit import Array
from streamart.tasks.base import Task


class UnsupervisedTask(Task[Array]):
    """Every row is learned, and any target is ignored. A prediction is a score."""

    requires_target = False

    def encode_target(self, y: Any) -> float:
        return math.nan

    def decode_batch(self, predictions: Array, outputs: Array) -> Array:
        return predictions
