"""Prequential evaluation of each combination of model, stream and seed."""

import collections
import dataclasses
import functools
import itertools
import warnings
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from typing import Any

import joblib
from river import base
from river.base.estimator import unwrap_estimator

from streamart.core.durations import parse_rows_or_duration
from streamart.core.parameters import check_count
from streamart.drift.datasets.frames import FrameStream, is_frame_pair
from streamart.drift.datasets.scenarios import scenario
from streamart.drift.datasets.seeding import build_seeded_stream
from streamart.drift.datasets.transforms import is_infinite_stream
from streamart.drift.evaluation.config import EvaluationConfig, RowsOrDuration
from streamart.drift.evaluation.experiment import Experiment, format_exception
from streamart.drift.evaluation.preparation import clone_with_seed
from streamart.drift.evaluation.result import BASELINES, Result, make_names_unique
from streamart.drift.reporting.tables import format_failures
from streamart.drift.results import Results


def compare(
    models: Any,
    streams: Any,
    *,
    seeds: Iterable[int] = (0,),
    n_samples: int | None = None,
    delay: RowsOrDuration | str = 0,
    label_fraction: float = 1.0,
    time: Hashable | None = None,
    label_time: Hashable | None = None,
    wait: RowsOrDuration | str | None = None,
    otherwise: Any = None,
    warm_up: int | None = None,
    positive: Any = None,
    metrics: Any = (),
    shuffle: int | None = None,
    window: int | None = None,
    n_jobs: int | None = None,
    keep_models: bool = False,
) -> Results:
    """Test and then train each classifier on each row of each stream.

    Every run starts from an untrained clone, and all models receive the same rows and labels. Two
    baselines are added: the last label and the majority class. If a run raises, it produces a
    warning and a result with an `error`, and the other runs continue.

    Parameters
    ----------
    models
        A river classifier or pipeline, a list of them, or a dict of them by name.
    streams
        A stream, a list of them, or a dict of them by name. A stream is a river dataset, a list of
        `(x, y)`, a data frame and its labels as `(X, y)`, a scenario name, or a function from a
        seed to a stream.
    seeds
        One run per seed. It seeds the scenarios, label sampling, and any object with `seed=None`.
    n_samples
        The maximum number of rows per stream, and the length of a scenario passed by name.
    delay
        The label delay. As in river, row `i` is learned just before row `i + delay` is predicted.
        With `time` it may be a duration: a `timedelta`, or a string such as "48h".
    label_fraction
        The fraction of labels used for training. All labels are scored.
    time
        The feature with each row's event time: a timestamp, or a number of seconds.
    label_time
        The column with each label's arrival time, instead of `delay`. It is not a feature.
    wait, otherwise
        The label timeout and the default label of `LateLabels`, which wraps every model if labels
        are delayed. An unlabeled row is also scored against `otherwise`.
    warm_up
        The number of initial rows to exclude from scoring. By default, if labels are delayed,
        those before any label can arrive.
    positive
        The positive class for precision, recall, F1, ROC AUC and average precision. By default
        the rarer of two classes. With more classes, these metrics are macro-averaged by default.
    metrics
        A river metric, a list of them, or a dict of them by name, for `result.metrics`.
    shuffle
        The block size within which each seed shuffles the rows, so that runs differ on fixed data.
    window
        The number of rows per score window. By default there are at most 128 windows.
    n_jobs
        As in joblib. Inside `joblib.parallel_config(backend="dask")`, runs execute on the cluster.
    keep_models
        Whether each result retains its trained `classifier`.

    Examples
    --------
    >>> from river import datasets, naive_bayes
    >>> from streamart.drift import compare
    >>> for result in compare(naive_bayes.GaussianNB(), datasets.Phishing()):
    ...     print(f"{result.model}: {result.scores.accuracy:.3f}")
    GaussianNB: 0.884
    Last label: 0.515
    Majority class: 0.557
    """
    if not isinstance(seeds, Iterable):
        raise TypeError(f"seeds must be a list of seeds, such as range(5), not {seeds!r}")
    if not (seeds := list(seeds)):
        raise ValueError("seeds must not be empty")
    for seed in seeds:
        check_count("each seed", seed, low=0, high=2**32)
    if n_samples is not None:
        check_count("n_samples", n_samples)
    config = EvaluationConfig(
        delay=parse_rows_or_duration(delay) if isinstance(delay, str) else delay,
        label_fraction=label_fraction,
        time=time,
        label_time=label_time,
        wait=parse_rows_or_duration(wait) if isinstance(wait, str) else wait,
        otherwise=otherwise,
        warm_up=warm_up,
        positive=positive,
        metrics=_normalize_metrics(metrics),
        shuffle=shuffle,
        window=window,
    )
    # One job per model, the last of which also scores the baselines.
    job_models = [{name: model} for name, model in _normalize_models(models).items()] or [{}]
    streams = _normalize_streams(streams)
    sources = {name: _make_stream_reusable(name, streams[name], n_samples) for name in streams}
    build_job = joblib.delayed(functools.partial(_run_experiment, config, n_samples, keep_models))
    job_results = joblib.Parallel(n_jobs=n_jobs)(
        build_job(named_models, name, source, seed, with_baselines=named_models is job_models[-1])
        for (name, source), seed in itertools.product(sources.items(), seeds)
        for named_models in job_models
    )
    results = Results(itertools.chain.from_iterable(job_results))
    for failure in format_failures(results):
        warnings.warn(failure, RuntimeWarning, stacklevel=2)
    return results


def _run_experiment(
    config: EvaluationConfig,
    n_samples: int | None,
    keep_models: bool,
    models: dict[str, Any],
    stream_name: str,
    source: Any,
    seed: int,
    with_baselines: bool,
) -> list[Result]:
    """Return the results of `models`, which has at most one item, and optionally the baselines."""
    names = [*models, *BASELINES] if with_baselines else list(models)
    try:
        stream = build_seeded_stream(source, seed)
        clones = {name: clone_with_seed(model, seed) for name, model in models.items()}
        experiment = Experiment(clones, config, getattr(stream, "drifts", ()), seed)
        collections.deque(experiment.evaluate_stream(stream, n_samples), maxlen=0)
        results = experiment.build_results(stream_name)[: len(names)]
    except Exception as error:
        results = [Result(name, stream_name, seed, error=format_exception(error)) for name in names]
    if with_baselines and models and results[0].error:  # The failure also stopped the baselines.
        results[1:] = _run_experiment(config, n_samples, False, {}, stream_name, source, seed, True)
    return results if keep_models else [dataclasses.replace(r, classifier=None) for r in results]


def _index_by_name(items: list[Any], get_name: Callable[[Any], str]) -> dict[str, Any]:
    return dict(zip(make_names_unique(map(get_name, items)), items, strict=True))


def _normalize_models(models: Any) -> dict[str, Any]:
    if not isinstance(models, Mapping):
        models = list(models) if isinstance(models, list | tuple) else [models]
        models = _index_by_name(models, str)
    for name, model in models.items():
        if not isinstance(unwrap_estimator(model), base.Classifier) or isinstance(model, type):
            raise TypeError(f"{name} is not an instance of a river classifier")
        if name in BASELINES:
            raise ValueError(f"{name!r} is the name of a baseline; choose another")
    return dict(models)


def _normalize_metrics(metrics: Any) -> dict[str, Any]:
    if not isinstance(metrics, Mapping):
        metrics = list(metrics) if isinstance(metrics, Iterable) else [metrics]
        metrics = _index_by_name(metrics, lambda m: type(getattr(m, "obj", m)).__name__)
    for name, metric in metrics.items():
        try:
            _ = metric.requires_labels, float(metric.get())
        except AttributeError, TypeError, NotImplementedError:
            expected = "a river classification metric with a numeric value"
            raise TypeError(f"{name} is not an instance of {expected}") from None
        if name in Result("", "", 0).record():
            raise ValueError(f"{name!r} is the name of a built-in metric; choose another")
    return dict(metrics)


def _wrap_frame_pair(stream: Any) -> Any:
    return FrameStream(*stream) if is_frame_pair(stream) else stream


def _normalize_streams(streams: Any) -> dict[str, Any]:
    if isinstance(streams, Mapping):
        return {name: _wrap_frame_pair(stream) for name, stream in streams.items()}
    match streams := _wrap_frame_pair(streams):
        case [(Mapping(), _, *_), *_]:  # A single stream of (x, y)
            streams = [streams]
        case [*_]:
            streams = [_wrap_frame_pair(stream) for stream in streams]
        case _:
            streams = [streams]
    return _index_by_name(streams, _get_stream_name)


def _get_stream_name(stream: Any) -> str:
    name = stream if isinstance(stream, str) else getattr(stream, "name", None)
    return str(name or getattr(stream, "__name__", None) or type(stream).__name__)


def _make_stream_reusable(name: str, stream: Any, n_samples: int | None) -> Any:
    """Return `stream` in a form that each run can iterate from the start, in any process."""
    if isinstance(stream, str):
        stream = functools.partial(scenario, stream, n_samples=n_samples or 20_000)
    if isinstance(stream, Iterator):
        return [(dict(x), *rest) for x, *rest in itertools.islice(stream, n_samples)]
    instance = build_seeded_stream(stream, 0)
    if not isinstance(instance, Iterable):
        raise TypeError(f"{name} is not a stream of (x, y)")
    if n_samples is None and is_infinite_stream(instance):
        raise ValueError(f"the stream {name} never ends: give n_samples")
    return stream
