"""A multilayer perceptron expert, for smooth boundaries and feature interactions."""

from typing import override

import numpy as np

from streamart.jit import Array, array, kernel, scalar
from streamart.kernels import simd
from streamart.kernels.gradients import compute_adagrad_step
from streamart.kernels.simd import LANES, Lanes, broadcast_f32, load, store, where
from streamart.streamartmap.expert_outputs import ExpertOutputs, declare_output
from streamart.streamartmap.experts.base import CapacityHint, Expert
from streamart.streamartmap.space.axes import MAX_AXES, Axes
from streamart.streamartmap.space.normalized_features import NormalizedFeatures

N_HIDDEN_UNITS = 4 * LANES
EMBEDDINGS_PER_AXIS = 24
EMBEDDING_THRESHOLD_ROWS = 64  # so that the model of a shorter stream is small
INPUT_GAIN = 1.5  # divided by sqrt(number of axes), it keeps the preactivations near 1
HIDDEN_RATE = 0.5
BIAS_RATE = 0.25  # lower, since a bias is updated on every row
EMBEDDING_RATE_FACTOR = 2.0  # times HIDDEN_RATE, since an embedding is updated on few rows
OUTPUT_RATE = 0.5
DECAY, DAMPING = 0.999, 0.01  # of AdaGrad
MIN_UPDATE_ERROR = 0.002  # Smaller errors are skipped, to save time.

_rng = np.random.RandomState(1)  # Its sequence is the same in all NumPy versions.
_INITIAL_WEIGHTS = _rng.standard_normal((MAX_AXES, N_HIDDEN_UNITS)).astype(np.float32)
_INITIAL_BIASES = 0.5 * _rng.standard_normal(N_HIDDEN_UNITS)


class MLPExpert(Expert):
    """One ReLU layer over each axis's z-score and an embedding of its bin or category.

    The embeddings fit step functions, as trees do. They are allocated, in the dimension "slots",
    once there are enough rows to train them. The first 16 categories of an axis have an embedding
    each, and later ones are hashed to the rest.
    """

    output_index: int = declare_output("MLP", initial_weight=0.5, suspendable=True)
    input_weights: Array = array(np.float32, "axes", N_HIDDEN_UNITS)
    embeddings: Array = array(np.float32, "axes", "slots", N_HIDDEN_UNITS)
    categories: Array = array(np.float32, "axes", LANES, fill=-1)
    hidden_biases: Array = array(np.float32, N_HIDDEN_UNITS)
    hidden_squared_gradients: Array = array(np.float32, N_HIDDEN_UNITS)
    output_weights: Array = array(np.float32, "classes", N_HIDDEN_UNITS)
    output_biases: Array = array(np.float32, "classes")
    output_squared_gradients: Array = array(np.float32, "classes")

    activations: Array = array(np.float32, N_HIDDEN_UNITS, saved=False)
    hidden_gradient: Array = array(np.float32, N_HIDDEN_UNITS, saved=False)
    embedding_indexes: Array = array(np.uint32, MAX_AXES, saved=False)
    input_gain: float = scalar(0.0, saved=False)

    def __init__(self) -> None:
        super().__init__()
        self.hidden_biases[:] = _INITIAL_BIASES

    def ensure_capacity(self, hint: CapacityHint) -> None:
        has_embeddings = hint.horizon_rows > EMBEDDING_THRESHOLD_ROWS
        self.resize(slots=EMBEDDINGS_PER_AXIS if has_embeddings else 0)

    @override
    def validate_restored_state(self) -> None:
        if (count := self.sizes["slots"]) not in (0, EMBEDDINGS_PER_AXIS):
            raise ValueError(f"the MLP has {count} embeddings, expected 0 or {EMBEDDINGS_PER_AXIS}")

    @kernel(inline=True)
    def is_active(self, outputs: ExpertOutputs) -> bool:
        return outputs.is_active(self.output_index)

    @kernel
    def predict(self, features: NormalizedFeatures, axes: Axes, outputs: ExpertOutputs) -> None:
        compared, n_compared, z = axes.compared_axes, axes.n_compared, axes.z_scores
        slots, hidden = self.embedding_indexes, self.activations
        input_weights, embeddings = self.input_weights, self.embeddings
        n_embedded = n_compared if embeddings.shape[1] else 0
        for i in range(n_embedded):
            a = compared[i]
            if axes.is_numeric[a]:
                bin_index = int(axes.squashed_values[a] * EMBEDDINGS_PER_AXIS)
                slots[i] = min(max(bin_index, 0), EMBEDDINGS_PER_AXIS - 1)
            else:
                codes = load(self.categories, a, 0)
                slots[i] = simd.find_first_lane((codes == axes.point[a]) | (codes < 0))
                if slots[i] == LANES:
                    slots[i] += int(axes.point[a]) % (EMBEDDINGS_PER_AXIS - LANES)
        self.input_gain = INPUT_GAIN / np.sqrt(max(n_compared, 1))
        h0 = h1 = h2 = h3 = broadcast_f32(0)  # independent sums, to hide the latency of additions
        for i in range(n_compared):
            a = compared[i]
            h0, h1, h2, h3 = accumulate_hidden((h0, h1, h2, h3), z[a], input_weights[a])
            if n_embedded:
                embedding = embeddings[a, slots[i]]
                h0, h1, h2, h3 = accumulate_hidden((h0, h1, h2, h3), broadcast_f32(1), embedding)
        for u in range(0, N_HIDDEN_UNITS, LANES):
            store(hidden, u, simd.maximum(h0 * self.input_gain + load(self.hidden_biases, u), 0))
            h0, h1, h2 = h1, h2, h3
        for k in range(outputs.n_classes):
            terms = broadcast_f32(0)
            for u in range(0, N_HIDDEN_UNITS, LANES):
                terms += load(hidden, u) * load(self.output_weights, k, u)
            logit = simd.reduce_sum(terms) + self.output_biases[k]
            outputs.probabilities[self.output_index, k] = logit
        outputs.apply_softmax(self.output_index)

    @kernel
    def learn(self, features: NormalizedFeatures, axes: Axes, outputs: ExpertOutputs) -> None:
        compared, n_compared, z = axes.compared_axes, axes.n_compared, axes.z_scores
        slots, hidden, gradients = self.embedding_indexes, self.activations, self.hidden_gradient
        input_weights, embeddings = self.input_weights, self.embeddings
        output_weights, output_squares = self.output_weights, self.output_squared_gradients
        n_embedded = n_compared if embeddings.shape[1] else 0
        squared_inputs = broadcast_f32(1 / LANES)  # The bias's input adds 1 to the sum.
        for u in range(0, N_HIDDEN_UNITS, LANES):
            store(gradients, u, broadcast_f32(0))
            squared_inputs += load(hidden, u) * load(hidden, u)
        squared_norm, has_gradient = simd.reduce_sum(squared_inputs), False
        for k in range(outputs.n_classes):
            error = outputs.errors[self.output_index, k]
            if abs(error) < MIN_UPDATE_ERROR:
                continue
            has_gradient = True
            output_squares[k] = DECAY * output_squares[k] + error * error * squared_norm
            rate = OUTPUT_RATE * error / np.sqrt(output_squares[k] + 1)
            self.output_biases[k] += rate
            for u in range(0, N_HIDDEN_UNITS, LANES):
                store(gradients, u, load(gradients, u) + error * load(output_weights, k, u))
                store(output_weights, (k, u), load(output_weights, k, u) + rate * load(hidden, u))
        if not has_gradient:
            return
        for u in range(0, N_HIDDEN_UNITS, LANES):
            gradient = where(load(hidden, u) > 0, load(gradients, u), 0)
            square = load(self.hidden_squared_gradients, u)
            square, step = compute_adagrad_step(square, gradient, DECAY, DAMPING)
            store(self.hidden_squared_gradients, u, square)
            store(self.hidden_biases, u, load(self.hidden_biases, u) + BIAS_RATE * step)
            step *= HIDDEN_RATE * self.input_gain
            for i in range(n_compared):
                a = compared[i]
                store(input_weights, (a, u), load(input_weights, a, u) + step * z[a])
            for i in range(n_embedded):
                a = compared[i]
                embedding = load(embeddings, a, slots[i], u)
                store(embeddings, (a, slots[i], u), embedding + EMBEDDING_RATE_FACTOR * step)
        for i in range(axes.n_dense_axes, n_embedded):
            a = compared[i]
            if not axes.is_numeric[a] and slots[i] < LANES:
                self.categories[a, slots[i]] = axes.point[a]

    @kernel
    def replay(self, features: NormalizedFeatures, axes: Axes, outputs: ExpertOutputs) -> None:
        self.predict(features, axes, outputs)
        outputs.compute_errors(self.output_index)
        self.learn(features, axes, outputs)

    @kernel
    def clear_axis(self, a: int) -> None:
        store(self.categories, (a, 0), broadcast_f32(-1))
        for u in range(0, N_HIDDEN_UNITS, LANES):
            store(self.input_weights, (a, u), load(_INITIAL_WEIGHTS, a, u))
            for slot in range(self.embeddings.shape[1]):
                store(self.embeddings, (a, slot, u), broadcast_f32(0))


@kernel(inline=True)
def accumulate_hidden(sums: tuple[Lanes, ...], factor: Lanes, weights: Array) -> tuple[Lanes, ...]:
    """Return `sums + factor * weights`, as four vectors of hidden units."""
    return (
        sums[0] + factor * load(weights, 0),
        sums[1] + factor * load(weights, LANES),
        sums[2] + factor * load(weights, 2 * LANES),
        sums[3] + factor * load(weights, 3 * LANES),
    )
