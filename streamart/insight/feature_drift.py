"""`FeatureWatch`, an unsupervised detector of drift in the features."""

import copy
from collections.abc import Collection, Hashable, Mapping
from typing import Any, NamedTuple

import numpy as np
from river import base

from streamart.base import LEARN, StreamEstimator
from streamart.base.frame_methods import import_frames
from streamart.core.snapshots import SnapshotMixin
from streamart.encoding.columns import Columns
from streamart.encoding.timestamps import get_source_feature
from streamart.insight.drift_kernels import REPORT_THRESHOLD, FeatureDriftDetector
from streamart.jit import Array, apply_atomically
from streamart.migrations import ModelSnapshot
from streamart.tasks.unsupervised import UnsupervisedTask

_SAVED_COUNTS = ("n_alarms", "n_rows_at_last_alarm")  # attributes of `_DriftEstimator`


class FeatureAlarm(NamedTuple):
    """The index of the row at which drift was detected, and the names of the drifted features."""

    row: int
    moved: list[Hashable]


class FeatureWatch(SnapshotMixin, base.DriftDetector):
    """Detects changes in the distribution of the features, without labels or a model.

    It takes raw rows, as the models do. It detects a shift, a change of spread, a sensor that is
    stuck or missing, and a change in the frequencies of categories. An autocorrelated feature must
    change more, and a timestamp or a counter is only checked for missing values. After an alarm,
    the drifted features are compared with their new distribution.

    Parameters
    ----------
    nominal_attributes
        Names of features whose numbers are categories.

    Examples
    --------
    >>> import random
    >>> from streamart.drift import FeatureWatch
    >>> watch, rng = FeatureWatch(), random.Random(1)
    >>> for row in range(2000):
    ...     watch.update({"heat": rng.gauss(60 if row < 1000 else 65, 5), "load": rng.random()})
    ...     if watch.drift_detected:
    ...         print(1000 < row < 1200, watch.moved)
    True ['heat']
    """

    def __init__(self, nominal_attributes: Collection[Hashable] | None = None) -> None:
        super().__init__()
        self.nominal_attributes = nominal_attributes
        self._estimator = _DriftEstimator(nominal_attributes)
        self._built = True

    @property
    def drift_detected(self) -> bool:
        """Whether the last row raised an alarm."""
        return self._estimator.n_rows_at_last_alarm == self._estimator.n_learned > 0

    @property
    def moved(self) -> list[Hashable]:
        """The drifted features of the latest alarm, with the strongest evidence first."""
        return list(self._estimator.drifted_features)

    @property
    def n_alarms(self) -> int:
        """The number of alarms so far."""
        return self._estimator.n_alarms

    @property
    def n_rows(self) -> int:
        """The number of rows seen."""
        return self._estimator.n_learned

    def update(self, x: Mapping[Any, Any]) -> None:  # type: ignore[override]
        """Process one row."""
        estimator = self._estimator
        estimator.learn_one(x, None)
        if estimator.detector.has_alarm:
            estimator.consume_alarm()

    def update_many(self, X: Any) -> list[FeatureAlarm]:
        """Process each row of a pandas or polars frame, and return the alarms that they raise."""
        nominal_features = self._estimator.components.encoder.nominal_features
        return self.update_columns(*import_frames().read_frame(X, nominal_features))

    def update_columns(self, columns: Columns, n_rows: int) -> list[FeatureAlarm]:
        """Do as `update_many` does, for arrays or lists that are keyed by feature name."""
        estimator = self._estimator
        with estimator.components.lock:
            estimator.consume_alarm()
            alarms = estimator.batch_alarms = []
            try:
                estimator.run_columns(columns, n_rows, LEARN)
                estimator.consume_alarm()
            finally:
                estimator.batch_alarms = None
            return alarms

    @property
    def _raw_memory_usage(self) -> int:
        return self._estimator._raw_memory_usage  # noqa: SLF001

    def snapshot(self) -> ModelSnapshot:
        """Return a copy of the state as plain data. Its `ids` are the drifted features."""
        estimator = self._estimator
        with estimator.components.lock:
            estimator.consume_alarm()
            snapshot = estimator.snapshot()
            snapshot.class_name, snapshot.ids = "FeatureWatch", self.moved
            snapshot.state |= {name: getattr(estimator, name) for name in _SAVED_COUNTS}
            return snapshot

    def restore(self, stored: ModelSnapshot) -> None:
        """Load the state of a snapshot into this new detector, or raise `ValueError`."""
        estimator, snapshot = self._estimator, copy.copy(stored)
        state = snapshot.state = copy.copy(snapshot.state)
        vars(estimator).update({name: int(state.pop(name)) for name in _SAVED_COUNTS})
        estimator.drifted_features = list(snapshot.ids)
        estimator.restore(snapshot)


class _DriftEstimator(StreamEstimator[FeatureDriftDetector, Array]):
    """Encodes rows for a `FeatureDriftDetector`, and maps its alarms to feature names."""

    def __init__(self, nominal_attributes: Collection[Hashable] | None) -> None:
        self.nominal_attributes = nominal_attributes
        super().__init__()
        self.detector = self._compiled_model
        self.detector.consume_alarm = self.consume_alarm
        self.drifted_features: list[Hashable] = []
        self.n_alarms = self.n_rows_at_last_alarm = 0
        self.batch_alarms: list[FeatureAlarm] | None = None  # a list during `update_columns`

    def _build_compiled_model(self) -> FeatureDriftDetector:
        return FeatureDriftDetector()

    def _build_task(self) -> UnsupervisedTask:
        return UnsupervisedTask(self._compiled_model)

    def consume_alarm(self) -> None:
        """Record and clear the detector's alarm, if it has one."""
        with self._lock:
            detector, columns = self.detector, self._vocabulary.columns
            if not detector.has_alarm:
                return
            order = np.argsort(-detector.evidence, kind="stable")
            drifted_columns = order[detector.evidence[order] >= REPORT_THRESHOLD]
            names = list(dict.fromkeys(get_source_feature(columns[c][0]) for c in drifted_columns))
            if self.batch_alarms is not None:
                self.batch_alarms.append(FeatureAlarm(detector.n_rows - 1, list(names)))
            counts = {"n_alarms": self.n_alarms + 1, "n_rows_at_last_alarm": detector.n_rows}
            update = vars(self).update, counts | {"drifted_features": names}
            apply_atomically([update, *detector.build_writes(has_alarm=False)])
