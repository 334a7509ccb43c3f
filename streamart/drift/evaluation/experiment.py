"""One pass over a stream, in which any number of models are evaluated."""

import contextlib
import dataclasses
import math
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from river import base

from streamart.base import StreamClassifier
from streamart.drift.datasets.drifts import Drift
from streamart.drift.evaluation.accumulator import MetricAccumulator
from streamart.drift.evaluation.baselines import LastLabelBaseline, MajorityBaseline
from streamart.drift.evaluation.batching import iter_evaluation_chunks
from streamart.drift.evaluation.config import EvaluationConfig
from streamart.drift.evaluation.evaluated_model import EvaluatedModel, ModelPredictions
from streamart.drift.evaluation.recovery import compute_recoveries
from streamart.drift.evaluation.result import (
    BASELINES,
    GAUGE_NAMES,
    LAST_LABEL,
    MAJORITY_CLASS,
    Result,
    WindowScores,
)
from streamart.drift.evaluation.schedule import EvaluationBatch, LabelSchedule
from streamart.drift.evaluation.scores import compute_scores, select_positive_class
from streamart.files import TableFile
from streamart.files.chunks import CHUNK_ROWS, Chunk
from streamart.processing.wrappers import unwrap_model
from streamart.tasks.labels import find_label_index, is_missing_label

INITIAL_WINDOW_ROWS = 50
MAX_WINDOWS = 128  # Unless `config.window` is set, the window size doubles at this count.


@dataclasses.dataclass
class ModelEvaluation:
    """A model or a baseline, its metrics, and its `GAUGE_NAMES` at the end of each window."""

    model: EvaluatedModel | LastLabelBaseline
    accumulator: MetricAccumulator
    gauges: list[dict[str, float]] = dataclasses.field(default_factory=list)
    cpu_seconds: float = 0.0
    error: str | None = None

    def evaluate_batch(self, batch: EvaluationBatch, window_index: int) -> ModelPredictions | None:
        """Predict and score `batch`. If the model raises, set `error` and return None."""
        start = time.thread_time()  # CPU time, which excludes other processes and threads
        try:
            predictions = self.model.process_batch(batch)
            self.cpu_seconds += time.thread_time() - start
            starts_window = window_index == len(self.gauges)
            self.accumulator.add_batch(batch, predictions, starts_window)
        except Exception as error:
            self.error = format_exception(error)
            return None
        self.gauges[window_index:] = [_read_gauges(getattr(self.model, "inner_model", None))]
        return predictions


class Experiment:
    """Evaluates untrained models and the two baselines on one stream.

    `build_results` may be called between any two batches.
    """

    def __init__(
        self,
        models: Mapping[str, Any],
        config: EvaluationConfig,
        drifts: Sequence[Drift] = (),
        seed: int = 0,
    ) -> None:
        self.config, self.drifts, self.seed = config, tuple(drifts), seed
        self.window_rows = config.window or INITIAL_WINDOW_ROWS
        self.schedule = LabelSchedule(config, seed)
        self.evaluated_models: dict[str, EvaluatedModel] = {}
        self._models = models
        self._evaluations: dict[str, ModelEvaluation] = {}
        self._window_times: list[Any] = []

    @property
    def n_rows(self) -> int:
        return self.schedule.n_rows

    @property
    def all_failed(self) -> bool:
        names = self.evaluated_models
        return bool(names) and all(self._evaluations[name].error for name in names)

    def evaluate_stream(
        self, stream: Iterable[Any], n_samples: int | None = None
    ) -> Iterator[tuple[EvaluationBatch, dict[str, ModelPredictions]]]:
        """Evaluate up to `n_samples` rows. Yield each batch, with the predictions by model name."""
        if isinstance(stream, TableFile) and isinstance(self.config.time, str):
            time_column = stream.column_named(self.config.time)
            self.config = dataclasses.replace(self.config, time=time_column)
        for chunk in iter_evaluation_chunks(stream, n_samples, self.config, self.seed):
            if not self.n_rows:
                self._initialize_models(chunk[:CHUNK_ROWS], stream)
            is_compiled = all(m.accepts_columns(chunk) for m in self.evaluated_models.values())
            max_rows, start = len(chunk) if is_compiled else CHUNK_ROWS, 0
            while start < len(chunk):
                if not self.config.window and self.n_rows == self.window_rows * MAX_WINDOWS:
                    self._double_window()
                stop = start + min(max_rows, self.window_rows - self.n_rows % self.window_rows)
                yield self._evaluate_chunk(chunk[start:stop], needs_rows=not is_compiled)
                start = stop
                if self.all_failed:
                    return

    def _initialize_models(self, chunk: Chunk, stream: Iterable[Any]) -> None:
        features = dict(stream.features) if isinstance(stream, TableFile) else {}
        nominal_features = [name for name, feature in features.items() if feature.is_nominal]
        if self.config.otherwise is not None:
            labels = [y for y in dict.fromkeys(chunk.labels) if not is_missing_label(y)]
            index = find_label_index(self.config.otherwise, labels)
            if index is not None:  # Use the stream's spelling of the default label.
                self.config = dataclasses.replace(self.config, otherwise=labels[index])
            self.schedule.config = self.config
        classes, config, models = self.schedule.classes, self.config, self.evaluated_models
        for name, model in self._models.items():
            models[name] = EvaluatedModel(model, classes, config, chunk, nominal_features)
            _load_kernels(model, config, chunk)
        baselines = {LAST_LABEL: LastLabelBaseline(), MAJORITY_CLASS: MajorityBaseline(classes)}
        has_drifts = bool(self.drifts)
        for name, model in (models | baselines).items():
            accumulator = MetricAccumulator(classes.distinct_values, config.metrics, has_drifts)
            self._evaluations[name] = ModelEvaluation(model, accumulator)

    def _double_window(self) -> None:
        self.window_rows *= 2
        self._window_times = self._window_times[1::2]
        for evaluation in self._evaluations.values():
            evaluation.accumulator.merge_window_pairs()
            evaluation.gauges = evaluation.gauges[1::2]

    def _evaluate_chunk(
        self, chunk: Chunk, needs_rows: bool
    ) -> tuple[EvaluationBatch, dict[str, ModelPredictions]]:
        window_index = self.n_rows // self.window_rows
        batch = self.schedule.build_next_batch(chunk)
        if needs_rows:  # They are cached now, so that the first model's time does not include them.
            for model in self.evaluated_models.values():
                model.get_input_rows(batch.test_chunk)
                model.get_input_rows(batch.train_chunk)
        end_time = None if chunk.times is None else chunk.times.max().item()
        self._window_times[window_index:] = [end_time]
        predictions = {}
        for name, evaluation in self._evaluations.items():
            result = None if evaluation.error else evaluation.evaluate_batch(batch, window_index)
            if result and name not in BASELINES:
                predictions[name] = result
        return batch, predictions

    def build_results(self, stream: str) -> list[Result]:
        """Return the results so far, for the models and then the baselines."""
        if not self._evaluations:  # The stream was empty.
            return [Result(name, stream, self.seed) for name in (*self._models, *BASELINES)]
        labels = self.schedule.classes.distinct_values
        totals = self._evaluations[MAJORITY_CLASS].accumulator.compute_total_counts()
        positive_class = select_positive_class(self.config.positive, labels, totals.counts[0])
        return [self._build_result(name, stream, positive_class) for name in self._evaluations]

    def _build_result(self, name: str, stream: str, positive_class: int | None) -> Result:
        evaluation = self._evaluations[name]
        if evaluation.error is not None:
            return Result(name, stream, self.seed, error=evaluation.error)
        accumulator, labels = evaluation.accumulator, self.schedule.classes.distinct_values
        last, majority = (self._evaluations[baseline].accumulator for baseline in BASELINES)
        windows = []
        for i, counts in enumerate(accumulator.window_counts):
            baseline_counts = last.window_counts[i], majority.window_counts[i]
            scores = compute_scores(counts, *baseline_counts, positive_class)
            end, end_time = min(self.window_rows * (i + 1), self.n_rows), self._window_times[i]
            windows.append(WindowScores(end, scores, **evaluation.gauges[i], time=end_time))
        totals = [each.compute_total_counts() for each in (accumulator, last, majority)]
        scores, curve = compute_scores(totals[0], totals[1], totals[2], positive_class), None
        if not math.isnan(totals[0].total_loss):
            ranking_metrics, curve = accumulator.compute_ranking_metrics(positive_class)
            scores = scores._replace(**ranking_metrics)
        recalls = totals[0].compute_class_metrics()[1].tolist()
        return Result(
            name,
            stream,
            self.seed,
            scores=scores,
            recall={labels[i]: recalls[i] for i in totals[0].counts[0].nonzero()[0]},
            windows=windows,
            drifts=tuple(drift for drift in self.drifts if drift.row < self.n_rows),
            recoveries=compute_recoveries(accumulator.get_outcomes(), self.drifts),
            positive=None if positive_class is None else labels[positive_class],
            warm_up=self.schedule.warm_up_rows,
            metrics=accumulator.get_river_metric_values(),
            losses=tuple(key for key, m in self.config.metrics.items() if not m.bigger_is_better),
            confusion=accumulator.get_confusion_counts(),
            curve=curve,
            **({} if name in BASELINES else self._get_model_fields(name)),
        )

    def _get_model_fields(self, name: str) -> dict[str, Any]:
        model = self.evaluated_models[name]
        return {
            "microseconds_per_row": 1e6 * self._evaluations[name].cpu_seconds / self.n_rows,
            "memory_bytes": _measure_memory_bytes(model.inner_model),
            "classifier": model.trained_model,
            "labels_asked": model.n_queries,
        }


class _NoOpClassifier(base.Classifier):
    """Replaces a river model in `_load_kernels`, where only its wrapper has kernels."""

    def learn_one(self, x: Any, y: Any) -> None:
        pass

    def predict_one(self, x: Any, **options: Any) -> Any:
        return None


def _load_kernels(model: Any, config: EvaluationConfig, chunk: Chunk) -> None:
    """Evaluate a clone on `chunk`, so that the model's time excludes loading its kernels."""
    with contextlib.suppress(Exception):  # The evaluation of the model itself reports any error.
        is_native = isinstance(unwrap_model(model), StreamClassifier)
        clone = model.clone() if is_native else _NoOpClassifier()
        schedule = LabelSchedule(config, 0)
        evaluated_model = EvaluatedModel(clone, schedule.classes, config, chunk)
        evaluated_model.process_batch(schedule.build_next_batch(chunk))


def format_exception(error: Exception) -> str:
    return f"{type(error).__name__}: {error}"


def _measure_memory_bytes(model: Any) -> int | None:
    """Sum over a pipeline's steps, because river's traversal would follow a model into numba."""
    try:
        steps = model.steps.values() if hasattr(model, "steps") else [model]
        return sum(step._raw_memory_usage for step in steps)  # noqa: SLF001
    except AttributeError, ReferenceError:  # river's traversal reached numba in an ensemble.
        return None


def _read_gauges(model: Any) -> dict[str, float]:
    names = GAUGE_NAMES if isinstance(model, StreamClassifier) else ()
    return {name: value for name in names if (value := getattr(model, name, None)) is not None}
