"""Sets the parameters that the user left unset: `seed` and `nominal_attributes`."""

import contextlib
import dataclasses
import functools
from collections.abc import Callable, Collection, Hashable, Iterable
from typing import Any

import numpy as np

from streamart.base import StreamClassifier
from streamart.encoding.scalars import parse_text
from streamart.files.chunks import Chunk, FeatureDict
from streamart.files.text_columns import remove_category_prefix
from streamart.processing.wrappers import unwrap_model
from streamart.retrained import Retrained


def clone_with_seed(model: Any, seed: int) -> Any:
    """Return an untrained clone, with `seed` wherever it or a nested model has `seed=None`."""
    return model.clone(_build_overrides(model._get_params(), "seed", _replace_none_by(seed)))


def accepts_raw_rows(model: Any) -> bool:
    """Return whether `model` parses text, dates and nested values itself."""
    return isinstance(unwrap_model(model), StreamClassifier | Retrained)


def infer_nominal_attributes(model: Any, rows: Iterable[FeatureDict]) -> Any:
    """Return `model`, or a clone whose `nominal_attributes` are the text features of `rows`.

    river's forests fail on text in any other feature.
    """
    if accepts_raw_rows(model):
        return model
    texts = ((name, value) for x in rows for name, value in x.items() if isinstance(value, str))
    names = list(dict.fromkeys(name for name, text in texts if isinstance(parse_text(text), str)))
    if not names:
        return model
    overrides = _build_overrides(model._get_params(), "nominal_attributes", _replace_none_by(names))
    return model.clone(overrides) if overrides else model


def set_nominal_attributes(model: Any, names: Collection[Hashable]) -> Any:
    """Return a clone of a model that accepts raw rows, with `names` added to `nominal_attributes`.

    It can then learn a file's postal code as 1234 instead of "#1234", as in `streamart run`.
    """

    def add_names(attributes: Any) -> list[Hashable]:
        return list(dict.fromkeys([*(attributes or ()), *names]))

    return model.clone(_build_overrides(model._get_params(), "nominal_attributes", add_names))


def strip_nominal_prefixes(chunk: Chunk, names: Collection[Hashable]) -> Chunk:
    """Remove the prefix from values such as "#1234", in the features `names`."""
    if not names:
        return chunk
    if chunk.columns is None:
        records = [
            x | {name: remove_category_prefix(x[name]) for name in names if name in x}
            for x in chunk.rows
        ]
        return dataclasses.replace(chunk, records=records)
    columns, remove_prefix = dict(chunk.columns), functools.cache(remove_category_prefix)
    for name in columns.keys() & names:
        with contextlib.suppress(TypeError):  # Lists and dicts are not hashable.
            columns[name] = np.fromiter(map(remove_prefix, columns[name]), object, len(chunk))
    return dataclasses.replace(chunk, columns=columns)


def _replace_none_by(default: Any) -> Callable[[Any], Any]:
    return lambda value: default if value is None else None


def _build_overrides(
    parameters: dict[str, Any], target: str, get_override: Callable[[Any], Any]
) -> dict[str, Any]:
    """Return the argument of `clone` that overrides the parameter `target` at every depth.

    `get_override` maps the parameter's value to a new one, or to None to leave it unchanged.
    """
    overrides: dict[str, Any] = {}
    for name, value in parameters.items():
        match value:
            case _ if name == target and (new_value := get_override(value)) is not None:
                overrides[name] = new_value
            case (type() as model_class, dict() as inner):  # a wrapped model
                if nested := _build_overrides(inner, target, get_override):
                    overrides[name] = (model_class, inner | nested)
            case dict() if nested := _build_overrides(value, target, get_override):
                overrides[name] = nested  # a step of a pipeline
    return overrides
