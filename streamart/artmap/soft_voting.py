"""Votes from all nodes, for probabilities with `voting=False`."""

import math

import numpy as np

from streamart.artmap.calibration import CALIBRATION_INTERVAL_ROWS, Calibrator
from streamart.jit import Array, State, array, kernel, scalar

_VOTE_EXPONENT = 8  # the best nodes dominate, but distant ones still contribute
_BASE_LEARNING_RATE = 0.03  # it does not decay, so that the bandwidth follows drift
_INITIAL_RATE_BOOST, _BOOST_HALVING_ROWS = 0.2, 20


class SoftVoting(State):
    """Votes of `sqrt(support) / (1 + (best - activation) / bandwidth) ** 8` per node."""

    bandwidth: float = scalar(0.1)
    gradients: Array = array(np.float64, "classes", saved=False)  # d vote / d log(bandwidth)

    @kernel
    def count_votes(
        self,
        activations: Array,
        best: float,
        labels: Array,
        support: Array,
        calibrator: Calibrator,
    ) -> None:
        """Overwrite `calibrator.votes` and `gradients`. `support` has the shape (n_nodes,)."""
        votes, gradients, bandwidth = calibrator.votes, self.gradients, self.bandwidth
        for k in range(len(votes)):
            votes[k] = gradients[k] = 0.0
        for j in range(len(support)):
            similarity = bandwidth / (bandwidth + abs(best - activations[j]))
            vote = math.sqrt(support[j]) * similarity**_VOTE_EXPONENT
            votes[labels[j]] += vote
            gradients[labels[j]] += vote * _VOTE_EXPONENT * (1 - similarity)
        if calibrator.has_sample_weights:  # The calibrator applies them itself.
            for k in range(len(votes)):
                votes[k] /= math.sqrt(calibrator.mean_weights[k])
                gradients[k] /= math.sqrt(calibrator.mean_weights[k])

    @kernel
    def update_bandwidth(self, label: int, n_rows: int, now: int, calibrator: Calibrator) -> None:
        """Take a gradient step on the log loss of a row that represents `n_rows` rows."""
        rate = _BASE_LEARNING_RATE * min(n_rows / CALIBRATION_INTERVAL_ROWS, 2)
        rate += _INITIAL_RATE_BOOST * _BOOST_HALVING_ROWS / (_BOOST_HALVING_ROWS + now)
        votes, total, total_gradient = calibrator.votes, 0.0, 0.0
        for k in range(len(votes)):
            total += votes[k] * calibrator.class_factors[k]
            total_gradient += self.gradients[k] * calibrator.class_factors[k]
        if votes[label] > 0:
            step = self.gradients[label] / votes[label] - total_gradient / total
            self.bandwidth = min(max(self.bandwidth * math.exp(rate * step), 1e-12), 1e6)
