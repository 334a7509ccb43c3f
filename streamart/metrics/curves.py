"""ROC, precision-recall and calibration curves in bounded memory."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from streamart.jit import Array

MAX_EXACT_VALUES = 2**19
"""Up to this many probabilities, or 4 MB, the metrics are exact. Later ones tie within a bin."""

TOTAL_BIN_EDGES, MIN_BIN_EDGES = 2**15, 256
"""The classes share this many bin edges of each type: quantiles of the positive rows, quantiles of
all rows, and a uniform grid of log odds for probabilities that drift from the initial ones."""

FIXED_THRESHOLDS = np.concatenate([[0, 0.001, 0.002, 0.005], np.arange(1, 101) / 100])
"""These are always bin edges, so that the counts at them are exact."""

_MAX_LOG_ODDS = 20  # one in 500 million; only quantiles are beyond it
_DOWNSAMPLED_POINTS = 200  # enough for a smooth plot


@dataclasses.dataclass(frozen=True)
class ProbabilityHistogram:
    """Rows binned by their probability of the class `label`.

    A bin extends from its threshold to the next. For each bin, `positive_counts` counts the rows of
    the class, and `probability_sums` sums the probabilities of all rows.
    """

    label: Any
    thresholds: Array
    row_counts: Array
    positive_counts: Array
    probability_sums: Array

    def compute_cumulative_counts(self) -> tuple[Array, Array]:
        """Return the number of rows, and of positive rows, at or above each threshold."""
        return self.row_counts[::-1].cumsum()[::-1], self.positive_counts[::-1].cumsum()[::-1]

    def compute_roc_auc(self) -> float | None:
        positives, negatives = self.positive_counts, self.row_counts - self.positive_counts
        n_pairs = float(positives.sum()) * float(negatives.sum())
        lower_negatives = negatives.cumsum() - negatives / 2  # A tie counts as half.
        return float(positives @ lower_negatives / n_pairs) if n_pairs else None

    def compute_average_precision(self) -> float | None:
        n_predicted, true_positives = self.compute_cumulative_counts()
        precisions, total = true_positives / np.maximum(n_predicted, 1), self.positive_counts.sum()
        return float(self.positive_counts @ precisions / total) if total else None

    def merge_bins(self, thresholds: Array) -> ProbabilityHistogram:
        """Return the histogram with wider bins. `thresholds` must increase from 0."""
        bins = np.searchsorted(thresholds, self.thresholds, side="right") - 1
        rows, positives, sums = (
            np.bincount(bins, values, len(thresholds))
            for values in (self.row_counts, self.positive_counts, self.probability_sums)
        )
        counts = rows.astype(int), positives.astype(int)
        return ProbabilityHistogram(self.label, thresholds, *counts, sums)

    def compute_quantiles(self, counts: Array, n_bins: int) -> Array:
        """Return the thresholds that divide `counts` into about `n_bins` equal sums."""
        ranks = np.linspace(0, counts.sum(), n_bins, endpoint=False)
        indexes = np.searchsorted(counts.cumsum(), ranks, side="right")
        return np.unique(np.append(self.thresholds[indexes[indexes < len(counts)]], 0.0))

    def downsample_bins(
        self, n_bins: int = _DOWNSAMPLED_POINTS, extra_thresholds: Sequence[float] | Array = ()
    ) -> ProbabilityHistogram:
        """Return the histogram with edges at quantiles of its positive rows and of all its rows."""
        counts = self.positive_counts, self.row_counts
        quantiles = [self.compute_quantiles(bin_counts, n_bins) for bin_counts in counts]
        thresholds = np.concatenate([*quantiles, FIXED_THRESHOLDS, extra_thresholds])
        return self.merge_bins(np.unique(thresholds))

    def __add__(self, other: ProbabilityHistogram) -> ProbabilityHistogram:
        """Merge with a histogram that has the same thresholds."""
        rows = self.row_counts + other.row_counts
        positives = self.positive_counts + other.positive_counts
        sums = self.probability_sums + other.probability_sums
        return ProbabilityHistogram(self.label, self.thresholds, rows, positives, sums)


class HistogramAccumulator:
    """Accumulates a histogram for every class, because the rarest is known only at the end."""

    def __init__(self) -> None:
        self._buffered_batches: list[tuple[Array, Array]] = []
        self._n_buffered_rows = self._n_binned_rows = 0
        self._histograms: list[ProbabilityHistogram] = []

    def add_batch(self, y_true: Array, probabilities: Array) -> None:
        """Add rows. `probabilities` has a column for each class index so far."""
        self._buffered_batches.append((y_true, probabilities))
        self._n_buffered_rows += len(y_true)
        if self._n_buffered_rows * (n_classes := probabilities.shape[1]) > MAX_EXACT_VALUES:
            self._histograms = self.build_histograms(n_classes, downsample=True)
            self._n_binned_rows += self._n_buffered_rows
            self._buffered_batches, self._n_buffered_rows = [], 0

    def build_histograms(
        self, n_classes: int, downsample: bool = False
    ) -> list[ProbabilityHistogram]:
        """Return the histogram of each class, with the class index as its `label`."""
        y_true = np.empty(self._n_buffered_rows, int)
        columns, start = np.zeros((n_classes, self._n_buffered_rows)), 0
        for batch_y_true, probabilities in self._buffered_batches:
            rows = slice(start, start := start + len(batch_y_true))
            y_true[rows], columns[: probabilities.shape[1], rows] = batch_y_true, probabilities.T
        np.fmax(columns, 0.0, out=columns)  # Some river models return NaN, which counts as 0.
        n_edges, histograms = max(MIN_BIN_EDGES, TOTAL_BIN_EDGES // n_classes), []
        for label, column in enumerate(columns):
            values = np.sort(column[y_true == label]), np.sort(column)
            if label < len(self._histograms):
                histogram = self._histograms[label]
                histogram += _build_histogram(label, histogram.thresholds, *values)
            else:
                histogram = _build_histogram(label, np.unique(np.append(values[1], 0.0)), *values)
                histogram.row_counts[0] += self._n_binned_rows  # An unseen class had probability 0.
                if downsample:
                    grid = 1 / (1 + np.exp(np.linspace(_MAX_LOG_ODDS, -_MAX_LOG_ODDS, n_edges)))
                    histogram = histogram.downsample_bins(n_edges, grid)
            histograms.append(histogram)
        return histograms


def _build_histogram(
    label: int, thresholds: Array, positive_values: Array, all_values: Array
) -> ProbabilityHistogram:
    """Bin the sorted probabilities of the positive rows and of all rows."""
    edges = np.append(thresholds, np.inf)
    starts = np.searchsorted(all_values, edges)
    positive_counts = np.diff(np.searchsorted(positive_values, edges))
    sums = np.diff(np.append(0.0, all_values.cumsum())[starts])
    return ProbabilityHistogram(label, thresholds, np.diff(starts), positive_counts, sums)
