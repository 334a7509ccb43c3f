"""The experiments of `streamart evaluate`, with their results and diagnostics."""

import collections
import functools
import itertools
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from river.base.estimator import unwrap_estimator

from streamart.base import StreamClassifier
from streamart.cli import entry_points
from streamart.cli.progress import intercept_first_interrupt, show_progress_bar
from streamart.cli.sources import StreamSource
from streamart.drift.datasets.drifts import Drift
from streamart.drift.evaluation.config import EvaluationConfig
from streamart.drift.evaluation.evaluated_model import ModelPredictions
from streamart.drift.evaluation.experiment import Experiment
from streamart.drift.evaluation.preparation import clone_with_seed
from streamart.drift.evaluation.result import BASELINES, Result
from streamart.drift.evaluation.schedule import EvaluationBatch
from streamart.drift.evaluation.wrapping import find_delay_wrapper
from streamart.files import TableFile
from streamart.files.chunks import Chunk
from streamart.insight import FeatureWatch
from streamart.jit import EntryPoint
from streamart.processing.wrappers import is_active_learner, unwrap_model
from streamart.storage import can_save

if TYPE_CHECKING:
    from streamart.drift.ranking import Ranking

N_RECENT_ROWS = 600  # plotted on the report's decision regions

type BatchCallback = Callable[[str, Experiment, EvaluationBatch, dict[str, ModelPredictions]], None]
"""Called after each batch with the stream name, the experiment, the batch and its predictions."""


@dataclass
class RunDiagnostics:
    """A source's experiment with the first seed, and the data that the report plots for it."""

    source: StreamSource
    experiment: Experiment
    recent_chunks: collections.deque[Chunk] = field(default_factory=collections.deque)
    drift_detector: FeatureWatch = field(default_factory=FeatureWatch)
    alarms: list[tuple[int, Sequence[Hashable]]] = field(default_factory=list)

    def update_from_chunk(self, chunk: Chunk) -> None:
        if chunk.columns is not None:
            self.alarms += self.drift_detector.update_columns(chunk.columns, len(chunk))
        for x in chunk.records:
            self.drift_detector.update(x)
            if self.drift_detector.drift_detected:
                self.alarms.append((self.drift_detector.n_rows - 1, self.drift_detector.moved))
        self.recent_chunks.append(chunk)
        while sum(map(len, self.recent_chunks)) - len(self.recent_chunks[0]) >= N_RECENT_ROWS:
            self.recent_chunks.popleft()


@dataclass
class Backtest:
    """One experiment for each source and seed. The report requires `collects_diagnostics`."""

    models: Mapping[str, Any]
    config: EvaluationConfig
    drift_rows: Sequence[int]
    collects_diagnostics: bool
    results: list[Result] = field(default_factory=list)
    diagnostics: dict[str, RunDiagnostics] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)
    interrupted: bool = False

    @property
    def all_failed(self) -> bool:
        return all(result.error for result in self.results if result.model not in BASELINES)

    def list_entry_points(self, sources: list[StreamSource], saves_model: bool) -> list[EntryPoint]:
        """Return the entry points that the experiments call, except inside river ensembles."""
        config, models = self.config, list(self.models.values())
        inner_models = [unwrap_model(unwrap_estimator(model)) for model in models]
        is_native = [isinstance(model, StreamClassifier) for model in inner_models]
        has_columns = all(isinstance(source.stream, TableFile) for source in sources)
        reads_dicts = self.collects_diagnostics or any(
            not has_columns or is_active_learner(model) or not can_save(model)
            for model in itertools.compress(models, is_native)
        )
        has_wrapper = any(map(find_delay_wrapper, models))
        has_delay = config.has_label_delay or config.wait is not None or has_wrapper
        is_used = {
            entry_points.DELAYED_LABELS: has_delay,
            entry_points.FEATURE_DRIFT: self.collects_diagnostics,
            entry_points.DICT_READING: reads_dicts or (saves_model and has_delay),
            entry_points.SAVING: saves_model,
            entry_points.LABEL_QUERIES: any(map(is_active_learner, models)),
            entry_points.MEMORY_USAGE: any(is_native),
        }
        native_models = itertools.compress(inner_models, is_native)
        shared = (entry_point for group in is_used if is_used[group] for entry_point in group)
        return [*map(entry_points.get_model_entry_point, native_models), *shared]

    def run_experiments(
        self, sources_by_seed: Mapping[int, Sequence[StreamSource]], on_batch: BatchCallback
    ) -> None:
        """Evaluate the models on each seed's sources, stopping early on SIGINT."""
        with intercept_first_interrupt(functools.partial(setattr, self, "interrupted", True)):
            for seed, sources in sources_by_seed.items():
                for source in sources:
                    if not (self.interrupted and self.results):
                        message_prefix = f"{source.name}: " if len(sources) > 1 else ""
                        self._run_experiment(source, seed, on_batch, message_prefix)
        self.failures = list(dict.fromkeys(self.failures))
        self.warnings = list(dict.fromkeys([*self.warnings, *self.failures]))

    def _run_experiment(
        self, source: StreamSource, seed: int, on_batch: BatchCallback, message_prefix: str
    ) -> None:
        models = {name: clone_with_seed(model, seed) for name, model in self.models.items()}
        drifts = sorted({*source.drifts, *map(Drift, self.drift_rows)})
        experiment = Experiment(models, self.config, drifts, seed)
        diagnostics = self.diagnostics.setdefault(source.name, RunDiagnostics(source, experiment))
        with show_progress_bar(source) as update_progress:
            for batch, predictions in experiment.evaluate_stream(source.stream, source.max_rows):
                on_batch(source.name, experiment, batch, predictions)
                if self.collects_diagnostics and diagnostics.experiment is experiment:
                    diagnostics.update_from_chunk(batch.test_chunk)
                update_progress(experiment.n_rows)
                if self.interrupted:  # between batches, so that all models stop after the same row
                    break
        results = experiment.build_results(source.name)
        self.results += (replace(result, classifier=None) for result in results)
        warnings = _iter_run_warnings(source, experiment, results, self.interrupted)
        self.warnings += (message_prefix + warning for warning in warnings)
        failures = (f"{result.model} failed: {result.error}" for result in results if result.error)
        self.failures += (message_prefix + failure for failure in failures)

    def compute_ranking(self, metric: str | None) -> Ranking | None:
        """Rank the models by `metric`. If none has a value, add a warning and return None."""
        from streamart.drift.ranking import Ranking

        try:
            return Ranking(self.results, metric)
        except ValueError as error:
            self.warnings.append(f"Cannot rank the models: {error}.")
            return None


def _iter_run_warnings(
    source: StreamSource, experiment: Experiment, results: Sequence[Result], interrupted: bool
) -> Iterator[str]:
    n_rows, schedule = experiment.n_rows, experiment.schedule
    yield from source.get_warnings()
    if interrupted:
        yield f"Interrupted: these are the results of the first {n_rows:,} rows."
    elif unreached_rows := [drift.row for drift in experiment.drifts if drift.row >= n_rows]:
        yield f"The stream ended before the drift at row {unreached_rows[0]:,}."
    if schedule.warm_up_rows == n_rows:
        yield f"All {n_rows:,} rows are in the warm-up, so none was scored."
    elif experiment.config.label_time is not None and results[-1].scores.rows:
        [(majority_label, _)] = results[-1].class_rows.most_common(1)
        first_row = schedule.first_arrival_rows.get(schedule.classes[majority_label], 0)
        if first_row > schedule.warm_up_rows:
            yield (
                f"No label {majority_label!r} arrived before row {first_row:,}, so no model could "
                f"predict it until then. --warm-up {first_row} excludes those rows from scoring."
            )
    for result in results:
        if result.labels_asked is not None:
            queries = f"{result.labels_asked:,} labels in {n_rows:,} rows"
            yield f"{result.model} queried {queries}, and received no others."
