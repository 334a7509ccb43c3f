"""The file that `streamart evaluate --predictions` writes."""

import itertools
import pickle
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import orjson

from streamart.drift.evaluation.evaluated_model import ModelPredictions
from streamart.drift.evaluation.experiment import Experiment
from streamart.drift.evaluation.result import make_names_unique
from streamart.drift.evaluation.schedule import EvaluationBatch
from streamart.jit import Array

_ROW_GROUP_VALUES = 2**19  # probabilities that are buffered for one Parquet row group

type _Predictions = Mapping[str, ModelPredictions]
type _Block = tuple[dict[str, Any], Array]
"""The leading columns of some rows, and their probability matrix with NaN for missing values."""


class _CategoricalColumn(NamedTuple):
    """A dictionary-encoded column. The code -1 is a missing value."""

    categories: Sequence[Any]
    codes: Array


class PredictionWriter:
    """A CSV or Parquet writer for all predictions.

    The file has a column per class, and the classes are known only after the last stream. So
    batches are spooled to a temporary file until `write_file`.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self._spool = tempfile.TemporaryFile(dir=path.parent)  # noqa: SIM115
        # The labels by class index and the spool offset of each batch, by (stream, seed, model)
        self._runs: dict[tuple[str, int, str], tuple[Sequence[Any], list[int]]] = {}

    def add_batch(
        self, stream: str, experiment: Experiment, batch: EvaluationBatch, predictions: _Predictions
    ) -> None:
        labels = experiment.schedule.classes.distinct_values
        row_numbers = np.arange(batch.start_row, batch.start_row + len(batch.test_chunk))
        columns = row_numbers, batch.test_chunk.times, batch.is_scored, batch.y_true
        for model, (y_pred, probabilities) in predictions.items():
            _, offsets = self._runs.setdefault((stream, experiment.seed, model), (labels, []))
            offsets.append(self._spool.tell())
            pickle.dump((*columns, y_pred, probabilities), self._spool)

    def close(self) -> None:
        self._spool.close()

    def write_file(self) -> None:
        from streamart.drift.reporting.classes import sort_labels

        labels = sort_labels({y for run_labels, _ in self._runs.values() for y in run_labels})
        probability_names = make_names_unique(f"probability_{label}" for label in labels)
        write_blocks = _write_csv if self.path.suffix.lower() == ".csv" else _write_parquet
        write_blocks(self.path, probability_names, self._iter_blocks(labels))

    def _iter_blocks(self, labels: list[Any]) -> Iterator[_Block]:
        has_multiple_runs = len({key[:2] for key in self._runs}) > 1
        label_indexes = {label: index for index, label in enumerate(labels)}
        for (stream, seed, model), (run_labels, offsets) in self._runs.items():
            codes = np.array([*(label_indexes[label] for label in run_labels), -1])
            for offset in offsets:
                self._spool.seek(offset)  # Only this process writes it, so unpickling is safe.
                rows, times, is_scored, y_true, y_pred, probabilities = pickle.load(self._spool)
                zeros = np.zeros(len(y_pred), int)
                columns: dict[str, Any] = {}
                if has_multiple_runs:
                    columns = {"stream": _CategoricalColumn([stream], zeros), "seed": zeros + seed}
                columns |= {"model": _CategoricalColumn([model], zeros), "row": rows}
                if times is not None:
                    columns["time"] = times
                columns["scored"] = _CategoricalColumn([False, True], is_scored.astype(int))
                columns["label"] = _CategoricalColumn(labels, codes[y_true])
                columns["prediction"] = _CategoricalColumn(labels, codes[y_pred])
                fill_value = np.nan if probabilities is None else 0.0
                matrix = np.full((len(y_pred), len(labels)), fill_value)
                if probabilities is not None:
                    matrix[:, codes[: probabilities.shape[1]]] = probabilities
                yield columns, matrix


def _write_csv(path: Path, probability_names: list[str], blocks: Iterator[_Block]) -> None:
    from streamart.drift.reporting.formats import format_csv_cell, to_csv

    def format_column(column: Any) -> list[str]:
        if isinstance(column, _CategoricalColumn):
            texts = np.array([*map(format_csv_cell, column.categories), ""], object)
            return list(texts[column.codes])
        return list(map(str, column.tolist()))

    with path.open("w", encoding="utf-8", errors="replace", newline="") as file:
        for index, (columns, matrix) in enumerate(blocks):
            if index == 0:
                file.write(to_csv([[*columns, *probability_names]]))
            # orjson formats floats losslessly, ten times as fast as `repr`.
            matrix_json = orjson.dumps(matrix, option=orjson.OPT_SERIALIZE_NUMPY).decode()
            probability_rows = matrix_json[2:-2].replace("null", "").split("],[")
            rows = zip(*map(format_column, columns.values()), probability_rows, strict=True)
            file.write("\n".join(map(",".join, rows)) + "\n")


def _write_parquet(path: Path, probability_names: list[str], blocks: Iterator[_Block]) -> None:
    import pyarrow as pa
    from pyarrow import parquet

    def to_array(column: Any) -> Any:
        if not isinstance(column, _CategoricalColumn):
            return pa.array(column)
        types = set(map(type, column.categories))
        is_int64 = types == {int} and max(map(abs, column.categories)) < 2**63
        is_numeric = is_int64 or types in ({bool}, {float})
        values = pa.array(column.categories if is_numeric else list(map(str, column.categories)))
        return values.take(pa.array(column.codes, mask=column.codes < 0))

    def to_table(columns: dict[str, Any], matrix: Array) -> Any:
        probabilities = [pa.array(column, mask=np.isnan(column)) for column in matrix.T]
        arrays = [*map(to_array, columns.values()), *probabilities]
        return pa.table(arrays, [*columns, *probability_names])

    tables = itertools.starmap(to_table, blocks)
    row_group = [next(tables)]
    n_rows = len(row_group[0])
    with path.open("wb") as file, parquet.ParquetWriter(file, row_group[0].schema) as writer:
        for table in tables:
            if n_rows * len(probability_names) >= _ROW_GROUP_VALUES:
                writer.write_table(pa.concat_tables(row_group))
                row_group, n_rows = [], 0
            row_group.append(table)
            n_rows += len(table)
        writer.write_table(pa.concat_tables(row_group))
