"""Groups results by stream and model, and averages them over seeds."""

import collections
import statistics
from collections.abc import Iterable, Sequence

from streamart.drift.evaluation.result import BASELINES, BUILTIN_METRICS, Result, ResultRecord


def group_by_stream(results: Iterable[Result]) -> dict[str, list[Result]]:
    """Return the results of each stream, in order of first appearance."""
    groups = collections.defaultdict(list)
    for result in results:
        groups[result.stream].append(result)
    return dict(groups)


def group_successful_runs(results: Sequence[Result]) -> dict[tuple[str, str], list[Result]]:
    """Return the runs that did not fail, by stream and model."""
    groups = collections.defaultdict(list)
    for result in results:
        groups[result.stream, result.model].extend([] if result.error else [result])
    return dict(groups)


def get_river_metric_names(results: Iterable[Result]) -> list[str]:
    """Return the names of the river metrics in any of `results`."""
    return list(dict.fromkeys(name for result in results for name in result.metrics))


def filter_scored_results(results: Iterable[Result]) -> list[Result]:
    """Return the runs that scored any rows, except those of the baselines."""
    return [result for result in results if result.scores.rows and result.model not in BASELINES]


def select_primary_metric(results: Iterable[Result]) -> str:
    """Return the name of the main metric: accuracy, unless every stream has imbalanced classes."""
    models = filter_scored_results(results)
    if not (models and all(result.is_skewed for result in models)):
        return "accuracy"
    has_probabilities = all(result.scores.average_precision is not None for result in models)
    return "average_precision" if has_probabilities else "f1"


def summarize_results(results: Sequence[Result]) -> list[ResultRecord]:
    """Return each metric's mean and `_std` over successful seeds. Equal values have no `_std`."""
    n_failed = collections.Counter((run.stream, run.model) for run in results if run.error)
    summary, metrics = [], (*BUILTIN_METRICS, *get_river_metric_names(results))
    for (stream, model), runs in group_successful_runs(results).items():
        row: ResultRecord = {"model": model, "stream": stream}
        row |= {"seeds": len(runs), "failed": n_failed[stream, model]}
        for name in metrics:
            values = [value for run in runs if (value := run.record().get(name)) is not None]
            row[name] = compute_mean(values)
            row[f"{name}_std"] = statistics.stdev(values) if len(set(values)) > 1 else None
        summary.append(row)
    return summary


def compute_mean(values: Iterable[float | None]) -> float | None:
    """Return the mean of the values other than None, or None if there are none."""
    numbers = [value for value in values if value is not None]
    return statistics.fmean(numbers) if numbers else None
