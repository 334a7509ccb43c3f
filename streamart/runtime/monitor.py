"""Feature drift detection and label queries, over the rows of all keys."""

from collections.abc import Collection, Hashable
from typing import Any, NamedTuple

from streamart import storage
from streamart.insight import FeatureWatch, LabelBudget
from streamart.jit import Array

_MAX_RETAINED_ALARMS = 20
_MAX_FEATURES_PER_ALARM = 10


class DriftAlarm(NamedTuple):
    """The event that raised an alarm, and the features that drifted. The names are public."""

    seq: int
    moved: list[str]


class StreamMonitor:
    """Detects drift and selects the labels to query. `alarms` has the latest alarms, in order."""

    def __init__(self, nominal_attributes: Collection[Hashable] | None) -> None:
        self.drift_detector = FeatureWatch(nominal_attributes)
        self.alarms: list[DriftAlarm] = []
        self._budget: LabelBudget | None = None

    def should_query(
        self, budget: float, probabilities: dict[Any, float], novelty: float | None
    ) -> bool:
        """Return whether to query a row's label. `budget` is the fraction of rows to query."""
        if self._budget is None or self._budget.budget != budget:
            self._budget = LabelBudget(budget)
        return self._budget.ask(probabilities, novelty)

    def update_row(self, x: dict[str, Any], seq: int) -> None:
        detector = self.drift_detector
        n_alarms = detector.n_alarms
        detector.update(x)
        if detector.n_alarms != n_alarms:
            self._record_alarm(seq, detector.moved)

    def update_columns(self, columns: dict[str, Any], seqs: Array) -> None:
        first_row = self.drift_detector.n_rows
        for row, features in self.drift_detector.update_columns(columns, len(seqs)):
            self._record_alarm(int(seqs[row - first_row]), features)

    def _record_alarm(self, seq: int, features: list[Hashable]) -> None:
        self.alarms.append(DriftAlarm(seq, list(map(str, features[:_MAX_FEATURES_PER_ALARM]))))
        del self.alarms[:-_MAX_RETAINED_ALARMS]

    def dump_artifacts(self) -> dict[str, bytes]:
        objects = {"drift_detector": self.drift_detector, "query_budget": self._budget}
        return {name: storage.dumps(value) for name, value in objects.items() if value is not None}

    def restore_artifacts(self, artifacts: dict[str, bytes], alarms: list[Any]) -> None:
        self.drift_detector = storage.loads(artifacts["drift_detector"])
        if record := artifacts.get("query_budget"):
            self._budget = storage.loads(record)
        self.alarms = [DriftAlarm(*alarm) for alarm in alarms]
