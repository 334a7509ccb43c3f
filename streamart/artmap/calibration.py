"""Calibration of node votes, for rare classes and weighted rows."""

import math

import numpy as np

from streamart.jit import Array, State, array, kernel, scalar

UNIFORM_SMOOTHING = 0.002  # spread evenly over the classes
MAX_SMOOTHING_PRIOR_RATIO = 0.15  # or smoothing would dominate a very rare class's probability
RARE_CLASS_FRACTION = 1 / 4  # a class with a prior below this / `n_classes` is rare
PROXIMITY_WEIGHT = 0.4  # the fraction of a rare class's probability that its neighbor count sets
MAX_PROXIMITY_PRIOR = 0.01  # above this prior, the votes predict better than the neighbor count
MIN_MEAN_NEIGHBOR_COUNT = 0.1  # limits the effect of a class that is seldom among the neighbors
NEIGHBOR_WINDOW_ROWS = 5000
WEIGHT_WINDOW_ROWS = 200  # per class
MAX_WEIGHT_RATIO = 20  # to the class's mean weight, so that an outlier barely moves that mean
WARMUP_ROWS = 200  # all are sampled, since the initial votes are uncalibrated
CALIBRATION_INTERVAL_ROWS = 53  # a prime, to avoid aliasing with periodic labels
CURVATURE_DECAY = 0.998  # per update, so that the factors follow drift
NEWTON_DAMPING = 10.0  # in rows
MAX_LOG_STEP = 0.5  # per update, in the logarithm of a factor
MAX_CLASS_FACTOR = 1e4


class Calibrator(State):
    """A class's probability as its vote × a learned factor × its mean sample weight.

    Errors create nodes, so a rare class has too many, which its factor corrects.
    The mean weights are separate, so that they apply fully from the first row.
    """

    class_factors: Array = array(np.float64, "classes", fill=1)
    curvatures: Array = array(np.float64, "classes")
    last_calibration_row: Array = array(np.int64, "classes")
    rows_since_calibration: Array = array(np.int64, "classes")
    mean_weights: Array = array(np.float64, "classes", fill=1)
    class_counts: Array = array(np.int64, "classes")
    mean_neighbor_counts: Array = array(np.float64, "classes")
    n_rows: int = scalar(0)  # in a format-1 model, only those since its migration
    rare_class_threshold: float = scalar(0.0)  # in rows
    has_sample_weights: bool = scalar(False)  # whether any weight has differed from 1

    # Filled by `count_votes`
    votes: Array = array(np.float64, "classes", saved=False)
    neighbor_counts: Array = array(np.float64, "classes", saved=False)

    @kernel(inline=True)
    def record_label(self, label: int, weight: float, n_classes: int) -> None:
        """Update the row count and the mean sample weight of `label`."""
        count = self.class_counts[label] = self.class_counts[label] + 1
        self.n_rows += 1
        self.rare_class_threshold = RARE_CLASS_FRACTION * self.n_rows / n_classes
        if weight != 1 or self.has_sample_weights:
            self.has_sample_weights, mean = True, self.mean_weights[label]
            step = (min(weight, MAX_WEIGHT_RATIO * mean) - mean) / min(count, WEIGHT_WINDOW_ROWS)
            self.mean_weights[label] = weight if count == 1 else mean + step

    @kernel
    def is_rare(self, label: int) -> bool:
        return bool(self.class_counts[label] < self.rare_class_threshold)

    @kernel
    def compute_upweight_ratio(self, label: int, n_classes: int) -> float:
        """Return how many times rarer and heavier `label` is than the majority class, or 1."""
        majority = label
        for k in range(n_classes):
            majority = k if self.class_counts[k] > self.class_counts[majority] else majority
        rarity = self.class_counts[majority] / max(self.class_counts[label], 1)
        return float(max(min(rarity, self.mean_weights[label] / self.mean_weights[majority]), 1.0))

    @kernel
    def compute_probability_floor(self, k: int, n_classes: int) -> float:
        """Return the probability of class `k` if it has no votes.

        Votes that are sharp enough for common classes hardly rank a rare one. So a rare class also
        gets a fraction of its prior, scaled by its neighbor count relative to the mean.
        """
        prior = (self.class_counts[k] + 1) / (self.n_rows + n_classes)
        floor = min(UNIFORM_SMOOTHING / n_classes, MAX_SMOOTHING_PRIOR_RATIO * prior)
        if self.is_rare(k):
            mean_count = max(self.mean_neighbor_counts[k], MIN_MEAN_NEIGHBOR_COUNT)
            proximity = self.neighbor_counts[k] / mean_count
            floor += PROXIMITY_WEIGHT * min(prior, MAX_PROXIMITY_PRIOR) * proximity
        return float(floor)

    @kernel
    def predict_class(self, n_classes: int) -> int:
        """Return the most probable class. Without sample weights, the floors cannot decide it."""
        best_class, best_score, total = 0, -1.0, 0.0
        for k in range(n_classes if self.has_sample_weights else 0):
            total += self.votes[k] * self.class_factors[k]
        for k in range(n_classes):
            score = self.votes[k] * self.class_factors[k]
            if self.has_sample_weights:
                floor = self.compute_probability_floor(k, n_classes)
                score = (score + total * floor) * self.mean_weights[k]
            if score > best_score:
                best_class, best_score = k, score
        return best_class

    @kernel
    def compute_probabilities(self, probabilities: Array, n_classes: int, best_class: int) -> None:
        """Overwrite `probabilities[:n_classes]`, raising `best_class` to the maximum."""
        weights, highest, vote_total, total = self.mean_weights, 0.0, 0.0, 0.0
        for k in range(n_classes):
            probabilities[k] = self.votes[k] * self.class_factors[k]
            highest = max(highest, probabilities[k] * weights[k])
        probabilities[best_class], highest = highest / weights[best_class], 0.0
        for k in range(n_classes):
            vote_total += probabilities[k]
        for k in range(n_classes):
            p = (1 - UNIFORM_SMOOTHING) * probabilities[k] / vote_total
            probabilities[k] = (p + self.compute_probability_floor(k, n_classes)) * weights[k]
            highest = max(highest, probabilities[k])
        probabilities[best_class] = highest
        for k in range(n_classes):
            total += probabilities[k]
        for k in range(n_classes):
            probabilities[k] /= total

    @kernel(inline=True)
    def sample_calibration_weight(self, label: int, now: int, n_classes: int) -> int:
        """Return the number of rows that row `now` represents in calibration, or 0 to skip it.

        Counting votes can cost as much as a search, so rows are subsampled. All classes are
        sampled equally often, so that a rare class loses no rows.
        """
        self.rows_since_calibration[label] += 1
        interval = CALIBRATION_INTERVAL_ROWS * n_classes
        if now >= WARMUP_ROWS and now - self.last_calibration_row[label] < interval:
            return 0
        n_rows = self.rows_since_calibration[label]
        self.rows_since_calibration[label], self.last_calibration_row[label] = 0, now
        return int(n_rows)

    @kernel
    def update_class_factors(self, label: int, n_rows: int, n_classes: int) -> None:
        """Take a Newton step on the log loss of a row that represents `n_rows` rows."""
        votes, factors, total = self.votes, self.class_factors, 0.0
        for k in range(n_classes):
            total += votes[k] * factors[k]
        p_label = votes[label] * factors[label] / total
        # The floor has no gradient.
        weight = n_rows * p_label / (p_label + self.compute_probability_floor(label, n_classes))
        rate = min(n_rows / min(self.n_rows + 1, NEIGHBOR_WINDOW_ROWS), 1.0)
        for k in range(n_classes):
            deviation = self.neighbor_counts[k] - self.mean_neighbor_counts[k]
            self.mean_neighbor_counts[k] += rate * deviation
            p = votes[k] * factors[k] / total
            self.curvatures[k] = CURVATURE_DECAY * self.curvatures[k] + weight * p * (1 - p)
            step = weight * ((k == label) - p) / (self.curvatures[k] + NEWTON_DAMPING)
            factor = factors[k] * math.exp(min(max(step, -MAX_LOG_STEP), MAX_LOG_STEP))
            factors[k] = min(max(factor, 1 / MAX_CLASS_FACTOR), MAX_CLASS_FACTOR)
