"""The list of results that `compare` returns."""

import importlib
from collections.abc import Callable, Iterable
from typing import Any, Literal

from streamart.drift.evaluation.aggregation import group_successful_runs, summarize_results
from streamart.drift.evaluation.result import Result, ResultRecord
from streamart.drift.ranking import Ranking
from streamart.drift.reporting import formats
from streamart.drift.reporting.tables import format_failures, iter_result_tables


class Results(list[Result]):
    """A list of `Result`, which prints as a table of means over seeds."""

    def select(self, model: str | None = None, stream: str | None = None) -> Results:
        """Return the results that match `model` and `stream`. None matches any name."""
        subset = Results(r for r in self if model in (None, r.model) and stream in (None, r.stream))
        if not subset:
            models = list(dict.fromkeys(result.model for result in self))
            streams = list(dict.fromkeys(result.stream for result in self))
            raise KeyError(f"no result has {model=} and {stream=}; valid: {models=}, {streams=}")
        return subset

    def groups(self) -> dict[tuple[str, str], list[Result]]:
        """Return the successful runs by `(stream, model)`."""
        return group_successful_runs(self)

    def summary(self) -> list[ResultRecord]:
        """Return each metric's mean and `_std` over the successful runs, per stream and model."""
        return summarize_results(self)

    def ranking(self, measure: str | None = None) -> Ranking:
        """Rank the models over the streams by the metric `measure`.

        The default is accuracy, or average precision if all streams are imbalanced.
        """
        return Ranking(self, measure)

    def to_frame(
        self,
        table: Literal["runs", "summary", "windows", "drifts"] = "runs",
        library: Literal["pandas", "polars"] = "pandas",
    ) -> Any:
        """Return a data frame with one row per run, mean over seeds, window or drift."""
        record_builders: dict[str, Callable[[], list[ResultRecord]]] = {
            "runs": lambda: [run.record() for run in self],
            "summary": self.summary,
            "windows": lambda: [run.key | w.to_dict() for run in self for w in run.windows],
            "drifts": lambda: [run.key | drift for run in self for drift in run.drift_records()],
        }
        if table not in record_builders or library not in ("pandas", "polars"):
            raise ValueError(
                f"table must be one of {list(record_builders)} and library 'pandas' or 'polars', "
                f"not {table!r} and {library!r}"
            )
        try:
            module = importlib.import_module(library)
        except ImportError:
            hint = f'run pip install ".[{library}]" in a clone of streamart'
            raise ImportError(f"to_frame needs {library}: {hint}") from None
        records = record_builders[table]()
        names = dict.fromkeys(name for record in records for name in record)
        return module.DataFrame({name: [record.get(name) for record in records] for name in names})

    def __repr__(self) -> str:
        return formats.to_text(iter_result_tables(self), format_failures(self))

    def _repr_html_(self) -> str:
        return formats.to_html(iter_result_tables(self), format_failures(self))

    # The inherited versions of these methods return `list`.

    def __getitem__(self, index: Any) -> Any:
        selection = super().__getitem__(index)
        return Results(selection) if isinstance(index, slice) else selection

    def __add__(self, other: Iterable[Result]) -> Results:  # type: ignore[override]
        return Results([*self, *other])

    def __radd__(self, other: Iterable[Result]) -> Results:
        return Results([*other, *self])

    def copy(self) -> Results:
        """Return a shallow copy."""
        return Results(self)
