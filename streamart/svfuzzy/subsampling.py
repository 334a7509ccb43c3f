"""Undersampling of frequent classes, when a rare class has a high weight.

No weight helps a class with one or two rows in the window. So low-weight classes are sampled at a
stride, and high weights are divided by it, which preserves each class's fraction of the total.
"""

import math

import numpy as np

from streamart.jit import Array, State, array, kernel

MAX_IMBALANCE_RATIO = 4.0  # between classes; up to this, the weights alone compensate
AVERAGING_WINDOW_ROWS = 20  # rows of one class
MAX_ABSENT_INTERVALS = 10.0  # mean intervals without a row, after which a class is inactive


class ClassSubsampler(State):
    """Running means of each class's weight and of the interval between its rows."""

    n_seen: Array = array(np.int64, "classes")
    mean_log_weight: Array = array(np.float64, "classes")  # the logarithm is robust to outliers
    mean_interval: Array = array(np.float64, "classes")
    rows_since_seen: Array = array(np.float64, "classes")
    sampling_accumulator: Array = array(np.float64, "classes")  # at 1, a row is sampled

    @kernel
    def record_label(self, label: int, weight: float, n_classes: int, n_rows: int) -> None:
        """Update the means of class `label` with a row that follows `n_rows` others."""
        for k in range(n_classes):
            self.rows_since_seen[k] += 1
        self.n_seen[label] += 1
        count = self.n_seen[label]
        interval = self.rows_since_seen[label] if count > 1 else min(n_rows + 1, weight)
        rate = 1 / min(count, AVERAGING_WINDOW_ROWS)
        self.mean_log_weight[label] += rate * (math.log(weight) - self.mean_log_weight[label])
        self.mean_interval[label] += rate * (max(interval, 1.0) - self.mean_interval[label])
        self.rows_since_seen[label] = 0

    @kernel
    def subsample_row(self, label: int, n_classes: int) -> float:
        """Return the weight multiplier of the last recorded row, or 0 to drop it."""
        log_weights, reference = self.mean_log_weight, label
        for k in range(n_classes):
            if self.is_class_active(k) and log_weights[k] > log_weights[reference]:
                reference = k
        max_stride = 1.0
        for k in range(n_classes):
            if self.is_class_active(k) and log_weights[k] < log_weights[reference]:
                max_stride = max(max_stride, self.compute_stride(k, reference))
        if max_stride == 1:
            return 1.0
        stride = self.compute_stride(label, reference)
        self.sampling_accumulator[label] += 1 / stride
        if self.sampling_accumulator[label] < 1:
            return 0.0
        self.sampling_accumulator[label] -= 1
        return stride / max_stride

    @kernel
    def is_class_active(self, k: int) -> bool:
        return bool(self.rows_since_seen[k] < MAX_ABSENT_INTERVALS * self.mean_interval[k])

    @kernel
    def compute_stride(self, k: int, reference: int) -> float:
        """Return the sampling stride of class `k`. Class `reference` has the highest weight."""
        weight_ratio = math.exp(self.mean_log_weight[reference] - self.mean_log_weight[k])
        frequency_ratio: float = self.mean_interval[reference] / self.mean_interval[k]
        return max(min(weight_ratio, frequency_ratio) / MAX_IMBALANCE_RATIO, 1.0)
