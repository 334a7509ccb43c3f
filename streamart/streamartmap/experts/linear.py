"""A linear expert, for many weak features and for sparse rows."""

import numpy as np

from streamart.jit import Array, array, child, kernel
from streamart.kernels.gradients import compute_adagrad_step
from streamart.kernels.simd import LANES, load, store
from streamart.streamartmap.expert_outputs import ExpertOutputs, declare_output
from streamart.streamartmap.experts.base import CapacityHint, Expert
from streamart.streamartmap.experts.score_table import ScoreTable
from streamart.streamartmap.space.axes import Axes
from streamart.streamartmap.space.normalized_features import (
    BINS_PER_FEATURE,
    MAX_KEYS,
    NUMERIC,
    NormalizedFeatures,
)

LEARNING_RATE = 0.08  # about the size of a coefficient's first step
MAX_FULL_RATE_FEATURES = 64  # With more numeric features, each takes a smaller step.
DECAY, DAMPING = 0.9995, 0.02  # of AdaGrad: a window of about 2,000 rows
BUCKETS_PER_ROW = 4  # since a row may have a few new categories


class LinearExpert(Expert):
    """A softmax regression on the z-scores of all numeric features, trained by AdaGrad.

    A second, binned output fits the residual by adding a score for each bin, category and presence
    feature of the row.
    """

    linear_output_index: int = declare_output("linear", initial_weight=0.5)
    binned_output_index: int = declare_output("linear, binned", initial_weight=0.5)
    coefficients: Array = array(np.float32, "columns", "classes")
    squared_gradients: Array = array(np.float32, "columns", "classes")
    intercepts: Array = array(np.float32, "classes")
    intercept_squared_gradients: Array = array(np.float32, "classes")
    bin_scores: ScoreTable = child(ScoreTable)

    def ensure_capacity(self, hint: CapacityHint) -> None:
        n_categories = BUCKETS_PER_ROW * hint.horizon_rows if hint.has_categories else 0
        n_keys = max(BINS_PER_FEATURE * hint.n_columns, n_categories)
        self.bin_scores.ensure_capacity(min(n_keys, MAX_KEYS))

    @kernel
    def predict(self, features: NormalizedFeatures, axes: Axes, outputs: ExpertOutputs) -> None:
        columns, z, coefficients = features.columns, features.z_scores, self.coefficients
        linear_index, binned_index = self.linear_output_index, self.binned_output_index
        for k in range(0, outputs.n_classes, LANES):
            logits = load(self.intercepts, k)
            for i in range(features.n_features):
                logits += z[i] * load(coefficients, columns[i], k)
            store(outputs.probabilities, (linear_index, k), logits)
            store(outputs.probabilities, (binned_index, k), logits)
        self.bin_scores.add_scores(features.keys, features.n_features, outputs, binned_index)
        outputs.apply_softmax(linear_index)
        outputs.apply_softmax(binned_index)

    @kernel
    def learn(self, features: NormalizedFeatures, axes: Axes, outputs: ExpertOutputs) -> None:
        if features.exceeds_max_axes and axes.n_axes:
            self.update_importance(features, outputs.label)
        columns, z = features.columns, features.z_scores
        coefficients, squares = self.coefficients, self.squared_gradients
        rate = LEARNING_RATE * min(1, MAX_FULL_RATE_FEATURES / max(features.n_numeric, 1)) ** 0.5
        for k in range(0, outputs.n_classes, LANES):
            error = load(outputs.errors, self.linear_output_index, k)
            square = load(self.intercept_squared_gradients, k)
            square, step = compute_adagrad_step(square, error, DECAY, DAMPING)
            store(self.intercept_squared_gradients, k, square)
            store(self.intercepts, k, load(self.intercepts, k) + LEARNING_RATE * step)
            for i in range(features.n_features):
                if features.feature_types[i] == NUMERIC:
                    c = columns[i]
                    square = load(squares, c, k)
                    square, step = compute_adagrad_step(square, error * z[i], DECAY, DAMPING)
                    store(squares, (c, k), square)
                    store(coefficients, (c, k), load(coefficients, c, k) + rate * step)
        self.bin_scores.learn(features.keys, features.n_features, outputs, self.binned_output_index)

    @kernel
    def update_importance(self, features: NormalizedFeatures, label: int) -> None:
        """Add each feature's logit for `label` to `features.importance`, before it is learned."""
        scores, mask = self.bin_scores.scores, len(self.bin_scores.squared_gradients) - 1
        for i in range(features.n_features):
            c = features.columns[i]
            features.importance[c] += features.z_scores[i] * self.coefficients[c, label]
            features.importance[c] += scores[features.keys[i] & mask, label]
