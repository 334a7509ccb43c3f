"""The size limits of a model's input."""

from streamart.core.row import MAX_COLUMNS

MAX_FEATURES = MAX_COLUMNS
MAX_CLASSES = 1_000
MAX_NESTING_DEPTH = 8  # of dicts and lists in a row


def check_feature_count(n_features: int) -> None:
    if n_features > MAX_FEATURES:
        raise ValueError(
            f"a row has {n_features:,} features and the limit is {MAX_FEATURES:,}; if they are "
            "one-hot codes, pass the categories as text or omit the zeros"
        )


def check_class_count(n_classes: int) -> None:
    if n_classes > MAX_CLASSES:
        raise ValueError(
            f"the labels exceed the limit of {MAX_CLASSES:,} classes; "
            "is the target a continuous number or an id?"
        )
