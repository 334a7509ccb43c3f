"""Gaussian ARTMAP: nodes are Gaussians."""

import math
from collections.abc import Collection, Hashable, Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from streamart.artmap.classifier import ARTMAP
from streamart.artmap.eviction import UNLIMITED
from streamart.artmap.geometry import DISPERSION, MEAN, update_mean
from streamart.artmap.layer import MIN_SAMPLE_WEIGHT, Layer
from streamart.artmap.map_field import NO_INDEX, move_element
from streamart.artmap.query_vector import TYPICAL_DISTANCE, compute_extents
from streamart.artmap.soft_voting import SoftVoting
from streamart.core.parameters import check_number
from streamart.encoding.bounds import Bounds
from streamart.jit import Array, array, kernel, scalar
from streamart.kernels.simd import LANES, Lanes, load, maximum, minimum, sqrt, where
from streamart.kernels.simd_math import add_product, log

_TYPICAL_VARIANCE = TYPICAL_DISTANCE**2
_MAX_PRODUCT_TERMS = 12  # variances that can be multiplied without underflow
_INITIAL_VARIANCE_FACTOR = 1.5  # × the mean squared distance, so that a node covers its next row
_MIN_SIGMA = 0.06  # × the range, so that repeated values cannot collapse a new node
_MIN_DISTANCE_UPDATE_RATE = 0.002  # `mean_squared_distances` covers about 500 rows
_MAX_NOMINAL_SQUARED_DISTANCE = 0.25  # at 1, nodes are too wide to separate categories
_VOTE_TEMPERATURE = 5.0  # makes the initial votes about as sharp as the densities
_DISTANCE_OFFSET = 0.1  # keeps excess distances distinct for a row at the winner's mean
_MAX_LOG_DENSITY_RATIO = 9.0  # beyond it, the similarity is negligible
_INITIAL_VOTE_BANDWIDTH = 10.0  # log densities differ much more than fuzzy matches do


class GaussianLayer(Layer):
    """Gaussian nodes. Choices and matches are logarithms, so that they cannot underflow.

    A node's variance is its sample variance plus a prior term, `initial_sigma ** 2 / row_count`.
    That term is added when scoring, so it follows the running scale and stays positive.
    """

    n_components = 2
    initial_sigma: float = scalar(0.0, saved=False)  # 0 to follow `mean_squared_distances`
    max_support: int = scalar(UNLIMITED, saved=False)
    row_counts: Array = array(np.float64, "nodes")  # `support`, unweighted
    variance_factors: Array = array(np.float64, "nodes", fill=1)  # multiply the prior term
    mean_squared_distances: Array = array(np.float64, "columns", fill=_TYPICAL_VARIANCE)

    @staticmethod
    def to_match_scale(vigilance: float) -> float:
        return math.log(vigilance) if vigilance > 0 else -math.inf

    @kernel
    def shift_match(self, match: float, delta: float) -> float:
        if delta == 0:
            return match
        vigilance = math.exp(match) + delta
        return math.log(vigilance) if vigilance > 0 else -math.inf

    @kernel
    def compute_match_distance(self, match: Lanes) -> Lanes:
        return match * -1.0

    @kernel
    def compute_excess_distance(self, activation: float, best: float, match: float) -> float:
        """Return a distance whose similarity is about density_ratio ** (1 / temperature)."""
        log_ratio = min((best - activation) / _VOTE_TEMPERATURE, _MAX_LOG_DENSITY_RATIO)
        return (_DISTANCE_OFFSET - match) * (math.exp(log_ratio) - 1)

    @kernel
    def penalize_choices(self, choices: Lanes, distances: Lanes) -> Lanes:
        return choices - distances

    @kernel
    def compute_initial_variance(self, c: int) -> float:
        """Return a new node's variance in column `c`. No constant suits both 2 and 200 features."""
        if self.initial_sigma > 0:
            return self.initial_sigma * self.initial_sigma
        return float(_INITIAL_VARIANCE_FACTOR * self.mean_squared_distances[c] + _MIN_SIGMA**2)

    @kernel(inline=True)
    def score_block(self, block: int) -> tuple[Lanes, Lanes]:
        """Return log(support / (α + Πσ)) − d² / 2 and −d² / 2, for the Mahalanobis distance d."""
        query = self.query
        n_rows = maximum(load(self.row_counts, block * LANES), 1)
        n_counted = minimum(n_rows, self.max_support)
        support = load(self.support, block * LANES) * (n_counted / n_rows)
        prior_weight = 1 / n_counted
        if self.calibrator.has_sample_weights:  # The calibrator applies them itself.
            support = n_counted
            prior_weight = prior_weight * load(self.variance_factors, block * LANES)
        squared_distance, log_product, product = 0.0, 0.0, 1.0
        for start in range(0, query.n_features, _MAX_PRODUCT_TERMS):
            # Fractions are added over a common denominator, which the choice needs anyway.
            numerator, denominator = 0.0, 1.0
            for i in range(start, min(start + _MAX_PRODUCT_TERMS, query.n_features)):
                c = query.get_column(i)
                distance = query.compute_distances(c, load(self.weights, block, c, MEAN, 0))
                scale = query.scale_factors[c]
                variance = load(self.weights, block, c, DISPERSION, 0) * (scale * scale)
                if not query.skips_clipping:
                    variance = where(variance >= 0, minimum(variance, 1), _TYPICAL_VARIANCE)
                variance = add_product(variance, self.compute_initial_variance(c), prior_weight)
                numerator = add_product(distance * distance * denominator, numerator, variance)
                denominator = denominator * variance
            squared_distance += numerator / denominator
            if self.choice == 0:
                log_product += log(denominator)
            else:  # `choice` dominates a product that underflows.
                product *= denominator
        choice = log(maximum(support, MIN_SAMPLE_WEIGHT) / (self.choice + sqrt(product)))
        return choice - (squared_distance + log_product) * 0.5, squared_distance * -0.5

    @kernel(inline=True)
    def update_node(self, j: int, link: int, weight: float) -> None:
        """Update node `j`, and the mean squared distance from a row to its winner.

        The nodes of an upweighted rare class are widened. They lie far apart, and no sample weight
        could compensate for the tails of a narrow Gaussian.
        """
        query, means = self.query, self.mean_squared_distances
        if self.calibrator.has_sample_weights:
            ratio = self.calibrator.compute_upweight_ratio(self.map_field.labels[j], self.n_classes)
            self.variance_factors[j] = math.sqrt(ratio)
        if self.initial_sigma == 0 and self.winner != NO_INDEX:
            winner = self.get_node_weights(self.winner)
            rate = max(1 / (self.n_rows + 1), _MIN_DISTANCE_UPDATE_RATE)
            for i in range(query.n_features):
                c = query.get_column(i)
                distance = abs(winner[c, MEAN] - query.values[c]) * query.scale_factors[c]
                limit = _MAX_NOMINAL_SQUARED_DISTANCE if self.row.nominal[c] else 1.0
                if distance >= 0:
                    means[c] += rate * (min(distance * distance, limit) - means[c])
        n_rows = self.row_counts[j] = 1 if self.support[j] == weight else self.row_counts[j] + 1
        base_rate = weight / self.support[j]
        rate = min(base_rate * max(n_rows / self.max_support, 1.0), 1.0)
        update_mean(self.get_node_weights(j), self.row, self.scaler, rate, 2, base_rate)

    @kernel
    def on_move_node(self, old: int, new: int) -> None:
        move_element(self.row_counts, old, new, 0)
        move_element(self.variance_factors, old, new, 1)

    def describe_node(self, j: int) -> tuple[Array, Array, Array]:
        mean, variance = self.get_node_weights(j).T
        prior = np.array([self.compute_initial_variance(c) for c in range(len(mean))])
        prior = prior * compute_extents(self.scaler) ** 2 * self.variance_factors[j]
        sigma = np.sqrt(variance + prior / min(self.row_counts[j], self.max_support))
        return mean, mean - sigma, mean + sigma


@dataclass(eq=False, repr=False)
class GaussianARTMAP(ARTMAP[GaussianLayer]):
    """Gaussian ARTMAP: each node is a Gaussian with a diagonal covariance.

    Choose it for classes of unequal variance, or to replace artlib's: with an `initial_sigma` and
    `bounds=(0, 1), max_nodes=None` it builds the same nodes. In `nodes()`, `centre` is the mean,
    and the box is ± one standard deviation.

    Parameters
    ----------
    vigilance
        ρ: the minimum `exp(-d² / 2)` for a node to learn a row that is d standard deviations away.
        Useful values shrink quickly with the number of features; 0 suits any number.
    choice
        α: added to the product of a node's standard deviations, which divides its density.
    initial_sigma
        A new node's standard deviation, as a fraction of each feature's range. None adapts it, per
        feature, to the distances from rows to their best nodes.
    max_support
        The maximum effective row count of a node, so that it forgets and does not dominate new
        nodes. `max_nodes=None` disables it.
    match_tracking, epsilon
        Search: see `ARTMAP`.
    error_window, max_nodes, max_cells, max_misses, patience, voting
        Stream adaptation: see `ARTMAP`.
    bounds, nominal_attributes, costs
        Features and labels: see `ARTMAP`.

    Examples
    --------
    >>> from river import datasets, evaluate, metrics
    >>> from streamart import GaussianARTMAP
    >>> model = GaussianARTMAP()
    >>> score = evaluate.progressive_val_score(datasets.ImageSegments(), model, metrics.Accuracy())
    >>> round(score.get(), 2)
    0.89

    References
    ----------
    Williamson (1996), "Gaussian ARTMAP: a neural network for fast incremental learning of noisy
    multidimensional maps".
    """

    vigilance: float = 0.0
    choice: float = 0.0
    initial_sigma: float | None = None
    _: KW_ONLY
    match_tracking: str = "MT+"
    epsilon: float = 0.0
    max_support: int | None = 5
    error_window: int = 1000
    max_nodes: int | None = 1000
    max_cells: int | None = 500_000
    max_misses: int | None = 2
    patience: int | None = 10
    voting: bool | None = None
    bounds: Bounds = None
    nominal_attributes: Collection[Hashable] | None = None
    costs: Mapping[Any, float] | None = None

    def _build_compiled_model(self) -> GaussianLayer:
        if self.initial_sigma is not None:
            check_number("initial_sigma", self.initial_sigma, 1e-4, 1e4)
        return self._build_layer(
            GaussianLayer,
            initial_sigma=self.initial_sigma or 0.0,
            max_support=self._resolve_forgetting_limit("max_support"),
            soft_voting=SoftVoting(bandwidth=_INITIAL_VOTE_BANDWIDTH),
        )
