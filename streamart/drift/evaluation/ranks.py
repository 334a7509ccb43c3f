"""Ranks models over several streams, and tests whether the differences are significant.

The method is that of Demšar, "Statistical comparisons of classifiers over multiple data sets"
(JMLR, 2006).
"""

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from streamart.core.parameters import check_choice
from streamart.drift.evaluation.aggregation import (
    get_river_metric_names,
    select_primary_metric,
    summarize_results,
)
from streamart.drift.evaluation.result import BASELINES, BUILTIN_METRICS, LOWER_IS_BETTER, Result

SIGNIFICANCE_LEVEL = 0.05


class FriedmanResult(NamedTuple):
    """Friedman's test of whether the mean ranks differ."""

    statistic: float
    p_value: float


class PairwiseComparison(NamedTuple):
    """Wilcoxon's signed-rank test of two models. `p_holm` has Holm's correction."""

    better: str
    worse: str
    wins: int
    ties: int
    losses: int
    p_value: float
    p_holm: float


class RankStatistics:
    """The ranks of models on each stream, by the mean over seeds of the metric `measure`."""

    def __init__(self, results: Sequence[Result], measure: str | None = None) -> None:
        from scipy import stats  # takes half a second to import, and one stream never needs it

        results = [result for result in results if result.model not in BASELINES]
        self.measure = measure = measure or select_primary_metric(results)
        check_choice("measure", measure, [*BUILTIN_METRICS, *get_river_metric_names(results)])
        rows = [row for row in summarize_results(results) if row[measure] is not None]
        if not rows:
            raise ValueError(f"no model has a value of {measure} on any stream")
        self.models = list(dict.fromkeys(result.model for result in results))
        self.streams = list(dict.fromkeys(row["stream"] for row in rows))
        self.values = {(row["stream"], row["model"]): row[measure] for row in rows}
        self.spreads = {(row["stream"], row["model"]): row[f"{measure}_std"] for row in rows}
        is_loss = measure in LOWER_IS_BETTER or any(measure in run.losses for run in results)
        table = [[self.values.get((s, m), np.nan) for m in self.models] for s in self.streams]
        self._signed_scores = np.array(table, float) * (-1 if is_loss else 1)
        self.ranks = stats.rankdata(np.where(np.isnan(table), np.inf, -self._signed_scores), axis=1)
        self.mean_ranks = dict(zip(self.models, self.ranks.mean(axis=0).tolist(), strict=True))
        self.friedman: FriedmanResult | None = None
        self.critical_difference: float | None = None
        self.pairs: list[PairwiseComparison] = []
        n, k = self.ranks.shape  # streams and models
        if n > 1 and k > 1:
            q = stats.studentized_range.ppf(1 - SIGNIFICANCE_LEVEL, k, np.inf)
            self.critical_difference = float(q * math.sqrt(k * (k + 1) / (12 * n)))
            self.pairs = _apply_holm_correction(self._compare_pairs())
            if k > 2 and np.ptp(self.ranks) > 0:
                self.friedman = FriedmanResult(*map(float, stats.friedmanchisquare(*self.ranks.T)))

    def _compare_pairs(self) -> list[PairwiseComparison]:
        from scipy import stats

        pairs = []
        best_first = np.argsort(self.ranks.mean(axis=0), kind="stable")
        for a, b in itertools.combinations(best_first, 2):
            differences = self._signed_scores[:, a] - self._signed_scores[:, b]
            differences = differences[~np.isnan(differences)]
            p = float(stats.wilcoxon(differences).pvalue) if differences.any() else 1.0
            wins, ties, losses = (int((np.sign(differences) == sign).sum()) for sign in (1, 0, -1))
            better, worse = self.models[a], self.models[b]
            pairs.append(PairwiseComparison(better, worse, wins, ties, losses, p, p))
        return pairs


def _apply_holm_correction(pairs: list[PairwiseComparison]) -> list[PairwiseComparison]:
    """Multiply the smallest p-value by the number of pairs, the next by one less, and so on."""
    adjusted, previous = {}, 0.0
    for rank, pair in enumerate(sorted(pairs, key=lambda pair: pair.p_value)):
        adjusted[pair] = previous = min(1.0, max(previous, (len(pairs) - rank) * pair.p_value))
    return [pair._replace(p_holm=adjusted[pair]) for pair in pairs]
