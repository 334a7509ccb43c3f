"""Per-class recall tables and confusion matrices."""

from collections.abc import Iterable, Sequence
from typing import Any

from streamart.drift.evaluation.result import Result
from streamart.drift.reporting.tables import TextTable

MAX_MATRIX_CLASSES = 12  # A wider matrix does not fit on a page.
_MAX_LISTED_ERRORS = 15


def sort_labels(labels: Iterable[Any]) -> list[Any]:
    """Return the numeric `labels` sorted by value, followed by the others sorted as strings."""
    return sorted(labels, key=lambda y: (0, y) if isinstance(y, int | float) else (1, str(y)))


def build_recall_table(results: Sequence[Result]) -> TextTable:
    counts = results[0].class_rows
    rows = [
        [str(y), f"{counts[y]:,}", *(f"{result.recall[y]:.1%}" for result in results)]
        for y in sort_labels(counts)
    ]
    return TextTable("Recall by class", ["Class", "Rows", *(r.model for r in results)], rows)


def build_confusion_table(result: Result) -> TextTable:
    """Return the confusion matrix, or its most frequent errors if it has too many classes."""
    counts = result.confusion
    labels = sort_labels({y for pair in counts for y in pair if y is not None})
    names = {label: str(label) for label in labels} | {None: "No prediction"}
    if len(labels) > MAX_MATRIX_CLASSES:
        errors = sorted((pair for pair in counts if pair[0] != pair[1]), key=lambda p: -counts[p])
        del errors[_MAX_LISTED_ERRORS:]
        rows = [[names[y], names[y_pred], f"{counts[y, y_pred]:,}"] for y, y_pred in errors]
        title = f"{result.model}: most frequent errors"
        return TextTable(title, ["Label", "Prediction", "Rows"], rows, n_name_columns=2)
    columns = [*labels, None] if result.scores.unanswered else labels
    header = ["Label", *(names[y_pred] for y_pred in columns)]
    rows = [[names[y], *(f"{counts.get((y, y_pred), 0):,}" for y_pred in columns)] for y in labels]
    diagonal = frozenset((i, i + 1) for i in range(len(labels)))
    return TextTable(result.model, header, rows, highlighted_cells=diagonal)
