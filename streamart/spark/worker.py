"""The functions that Spark calls with the rows of each key."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pandas as pd
from pyspark.sql.streaming.state import GroupState

from streamart import storage
from streamart.delayed import LateLabels
from streamart.processing.wrappers import get_timeout_parameters, set_timeout_parameters
from streamart.spark import group, state_codec
from streamart.spark.rows import PADDING_ROW_MARKER, PackedLayout

# A worker buffers its keys' states until it has a full output batch, 10,000 rows by default.
# Padding the output to one row per this many bytes of state limits that buffer to 160 MB.
_STATE_BYTES_PER_ROW = 16_000


class KeyWorker:
    """Processes each key's rows with its own clone of `model`."""

    def __init__(
        self, model: Any, layout: PackedLayout, result_columns: list[str], timeout_ms: int | None
    ) -> None:
        self.model, self.layout, self.timeout_ms = model.clone(), layout, timeout_ms
        self.result_columns = pd.Index(result_columns, dtype=object)
        self.allow_pickle = not storage.can_save(model)
        state_codec.serialize_state(self.model)  # so that a failure occurs when the query is built

    def run_backtest(self, key: tuple[Any, ...], rows: pd.DataFrame) -> pd.DataFrame:
        return self._build_frame(key, group.process_group(self.model.clone(), self.layout, rows))

    def update_state(
        self, key: Any, chunks: Iterable[pd.DataFrame], state: GroupState
    ) -> Iterator[pd.DataFrame]:
        if state.hasTimedOut:
            state.remove()
            return
        frames = list(chunks)
        rows = pd.concat(frames) if len(frames) > 1 else frames[0]
        data = bytes(state.get[0]) if state.exists else b""
        model = self._load_model(data) if data else self.model.clone()
        result = group.process_group(model, self.layout, rows)
        if result.is_modified:
            state.update((data := state_codec.serialize_state(model),))
        if self.timeout_ms and state.exists:
            state.setTimeoutDuration(self.timeout_ms)
        yield self._build_frame(key, result, min_rows=len(data) // _STATE_BYTES_PER_ROW)

    def _build_frame(self, key: Any, result: group.GroupResult, min_rows: int = 0) -> pd.DataFrame:
        """Use one block of Python objects, which is the fastest frame to build and concatenate."""
        rows, n_rows = result.rows, len(result.rows)
        ids = [] if rows.ids is None else [rows.ids]
        table = np.empty((max(n_rows, min_rows), len(self.result_columns)), object)
        for index, column in enumerate([*key, rows.order, *ids, *result.output_columns]):
            table[:n_rows, index] = column
        table[n_rows:, -1] = PADDING_ROW_MARKER
        return pd.DataFrame(table, columns=self.result_columns, dtype=object, copy=False)

    def _load_model(self, data: bytes) -> Any:
        """Return a key's stored model, with the `LateLabels` parameters of the current query."""
        model = state_codec.deserialize_state(data, self.allow_pickle)
        if isinstance(self.model, LateLabels):
            parameters = get_timeout_parameters(self.model)
            if not isinstance(model, LateLabels):
                return LateLabels(model, **parameters)
            set_timeout_parameters(model, parameters)
        return model
