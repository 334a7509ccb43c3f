"""Minimal models of two tasks other than classification, built on the task interface alone."""

import math

import numpy as np

from streamart.base import StreamEstimator
from streamart.core.compiled_model import CompiledModel
from streamart.core.input_batch import GRADE
from streamart.jit import kernel, scalar
from streamart.tasks.base import Task
from streamart.tasks.unsupervised import UnsupervisedTask


class RegressionTask(Task):
    output_names = ("low", "high")

    def encode_target(self, y):
        return math.nan if y is None else float(y)

    def decode_batch(self, predictions, outputs):
        return predictions, outputs


class CompiledMean(CompiledModel):
    """Predicts the weighted mean of the targets, and outputs their range."""

    total = scalar(0.0)
    total_weight = scalar(0.0)
    low = scalar(np.inf)
    high = scalar(-np.inf)
    delayed_error = scalar(0.0)  # the sum of absolute errors of the cached predictions

    @kernel
    def predict_row(self):
        return self.total / self.total_weight if self.total_weight else np.nan

    @kernel
    def count_outputs(self):
        return 2

    @kernel
    def write_outputs(self, batch, step):
        if batch.operations[step] & GRADE:
            batch.outputs[batch.row_indexes[step], 0] = self.low
            batch.outputs[batch.row_indexes[step], 1] = self.high

    @kernel
    def learn_row(self, target, weight, cache, slot):
        self.total += weight * target
        self.total_weight += weight
        self.low, self.high = min(self.low, target), max(self.high, target)
        if slot >= 0 and not np.isnan(cache.predictions[slot]):
            self.delayed_error += abs(target - cache.predictions[slot])
        self.scaler.update(self.row)

    def find_referenced_categories(self, codes):
        return np.zeros(len(codes), bool)


class MeanRegressor(StreamEstimator):
    def __init__(self):
        super().__init__()

    def _build_compiled_model(self):
        return CompiledMean()

    def _build_task(self):
        return RegressionTask(self._compiled_model)


class CompiledDeviation(CompiledModel):
    """Predicts the distance of the first column from its running mean."""

    @kernel
    def predict_row(self):
        return abs(self.row.values[0] - self.scaler.center[0]) if self.n_rows else np.nan

    @kernel
    def learn_row(self, target, weight, cache, slot):
        self.scaler.update(self.row)

    def find_referenced_categories(self, codes):
        return np.zeros(len(codes), bool)


class DeviationScorer(StreamEstimator):
    def __init__(self):
        super().__init__()

    def _build_compiled_model(self):
        return CompiledDeviation()

    def _build_task(self):
        return UnsupervisedTask(self._compiled_model)
