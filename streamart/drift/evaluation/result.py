"""The result of one model on one stream."""

import collections
import dataclasses
import datetime
import itertools
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from streamart.drift.datasets.drifts import Drift
from streamart.drift.evaluation.recovery import Recovery
from streamart.drift.evaluation.scores import Scores
from streamart.metrics.curves import ProbabilityHistogram

LAST_LABEL, MAJORITY_CLASS = BASELINES = ("Last label", "Majority class")
IMBALANCE_THRESHOLD = 0.7  # the majority fraction from which accuracy is uninformative
# The attributes of a streamart model that are read at the end of each window.
GAUGE_NAMES = ("error_rate", "n_nodes", "n_generated", "n_restarted")
RESOURCE_METRICS = ("microseconds_per_row", "memory_bytes")
BUILTIN_METRICS = (*Scores._fields[2:], *RESOURCE_METRICS)  # The first two fields only count rows.
LOWER_IS_BETTER = ("log_loss", *RESOURCE_METRICS)

type ResultRecord = dict[str, Any]


class WindowScores(NamedTuple):
    """The metrics of the window that ends at row `end`, and the gauges and the time at that row."""

    end: int
    scores: Scores
    error_rate: float | None = None
    n_nodes: float | None = None
    n_generated: float | None = None
    n_restarted: float | None = None
    time: datetime.datetime | float | None = None

    def to_dict(self) -> ResultRecord:
        gauges = {name: getattr(self, name) for name in GAUGE_NAMES}
        return {"end": self.end, **self.scores._asdict(), **gauges, "time": self.time}


@dataclasses.dataclass(frozen=True)
class Result:
    """One model on one stream with one seed.

    Attributes
    ----------
    model, stream, seed
        The names of the model and of the stream, and the seed.
    scores
        The metrics over all labeled rows after the warm-up.
    microseconds_per_row
        The CPU time to predict and learn, excluding reading and compilation.
    memory_bytes
        The model's size at the end.
    recall
        The recall of each class.
    windows
        The metrics of each window of the stream.
    drifts, recoveries
        The stream's known drifts, and the model's recovery from each.
    classifier
        The trained model, with `keep_models`.
    error
        The error message of a failed run, which has no metrics.
    positive
        The positive class of precision, recall and similar metrics, or None if they are means.
    warm_up
        The number of initial rows that the metrics exclude.
    labels_asked
        The number of labels that an active learner queried. None for any other model.
    metrics, losses
        The values of the river metrics that `compare` was given, and the names of those that are
        better when lower.
    confusion
        The number of rows for each pair of a label and a prediction, which may be None.
    curve
        The histogram of the probabilities of the positive class or, without one, of the rarest.
    """

    model: str
    stream: str
    seed: int
    scores: Scores = dataclasses.field(default_factory=Scores)
    microseconds_per_row: float | None = None
    memory_bytes: int | None = None
    recall: dict[Any, float] = dataclasses.field(default_factory=dict, repr=False)
    windows: Sequence[WindowScores] = dataclasses.field(default=(), repr=False)
    drifts: Sequence[Drift] = dataclasses.field(default=(), repr=False)
    recoveries: Sequence[Recovery] = ()
    classifier: Any = dataclasses.field(default=None, repr=False, compare=False)
    error: str | None = None
    positive: Any = None
    warm_up: int = 0
    labels_asked: int | None = None
    metrics: dict[str, float | None] = dataclasses.field(default_factory=dict)
    losses: tuple[str, ...] = dataclasses.field(default=(), repr=False)
    confusion: dict[tuple[Any, Any], int] = dataclasses.field(default_factory=dict, repr=False)
    curve: ProbabilityHistogram | None = dataclasses.field(default=None, repr=False, compare=False)

    @property
    def class_rows(self) -> collections.Counter[Any]:
        """The number of scored rows with each label."""
        counts: collections.Counter[Any] = collections.Counter()
        for (label, _), count in self.confusion.items():
            counts[label] += count
        return counts

    @property
    def is_skewed(self) -> bool:
        """Whether one class has 70% of the rows, or the positive class has at most 30%."""
        counts, n_rows = self.class_rows, self.scores.rows
        n_negatives = n_rows - counts.get(self.positive, n_rows)
        min_rows = IMBALANCE_THRESHOLD * n_rows
        return len(counts) > 1 and max(n_negatives, *counts.values()) >= min_rows

    @property
    def key(self) -> ResultRecord:
        """The model, the stream and the seed, as a dict."""
        return {"model": self.model, "stream": self.stream, "seed": self.seed}

    def record(self) -> ResultRecord:
        """Return the overall results as one flat dict."""
        names = (*RESOURCE_METRICS, "positive", "warm_up", "labels_asked", "error")
        fields = {name: getattr(self, name) for name in names}
        return self.key | self.scores._asdict() | self.metrics | fields

    def drift_records(self) -> list[ResultRecord]:
        """Return one flat dict for each drift."""
        return [
            {**drift._asdict(), "before": before, "drop": drop, "rows_to_recover": rows}
            for drift, before, drop, rows in self.recoveries
        ]


def make_names_unique(names: Iterable[str]) -> list[str]:
    """Return `names`, with the suffix (2), (3) and so on after each duplicate."""
    unique: dict[str, None] = {}
    for name in names:
        candidates = itertools.chain([name], (f"{name} ({n})" for n in itertools.count(2)))
        unique[next(each for each in candidates if each not in unique)] = None
    return list(unique)
