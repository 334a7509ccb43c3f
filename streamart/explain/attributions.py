"""Feature attributions for one row."""

import math
from collections.abc import Callable, Hashable, Mapping
from typing import Any

import numpy as np

from streamart.core.compiled_model import CompiledModel
from streamart.encoding.nested import flatten_row
from streamart.encoding.row_encoder import RowEncoder
from streamart.explain.perturbations import UNCHANGED, EncodedRows, Replacements, RowPerturbations
from streamart.jit import Array
from streamart.tasks.base import ExplainableTask

BACKGROUND_ROWS = 128  # sampled rows, which represent about the last 1,000 learned
PREDICTION_BUDGET = 64  # baseline values, divided among the features of a row
MIN_BASELINE_VALUES, MAX_BASELINE_VALUES = 3, 16  # per feature
_NO_GROUP = UNCHANGED - 1  # the group of a feature that is never replaced

MAX_GROUPS, N_REFINED_GROUPS = 512, 128
"""Each prediction reads the whole row, so replacing each feature alone takes quadratic time. More
than MAX_GROUPS features are replaced in groups, and the strongest groups are subdivided. Larger
groups would be faster, but the effects of their features cancel more often."""


def compute_attributions(
    task: ExplainableTask[Any], encoder: RowEncoder, x: Mapping[Any, Any], y: Any
) -> dict[Hashable, float]:
    """Return the score of `x` minus that of its mean output over each feature's baseline values.

    For a classifier, this is the weight of evidence of Robnik-Šikonja and Kononenko (2008).
    """
    model = encoder.vocabulary.compiled_model
    encoder.check_bounds(encoder.encode(x))
    target = None if y is None else task.encode_target(y)
    if y is not None and (target is None or math.isnan(target)):
        raise ValueError(f"the model has not learned the label {y!r}")
    flat_row, perturbations = flatten_row(x), RowPerturbations(encoder)
    values = encoder.input_batch.values[: model.row.n_columns]
    tokens = perturbations.extract_tokens(flat_row) if model.uses_tokens else {}

    n_present = max(int(np.isfinite(values).sum()), 1)
    n_values = min(max(PREDICTION_BUDGET // n_present, MIN_BASELINE_VALUES), MAX_BASELINE_VALUES)
    rows = EncodedRows(np.repeat(values, n_values, axis=1), [tokens] * n_values if tokens else ())
    quantiles = compute_baseline_values(model, n_values)
    baselines = EncodedRows(np.where(perturbations.find_monotonic_columns(), values, quantiles))
    features, copies = perturbations.find_differences(rows, baselines)

    def compute_group_effects(feature_groups: Array) -> Array | None:
        """Return the effect of each group of features, or None if there is no prediction."""
        has_group = feature_groups[features] != _NO_GROUP
        differs = np.zeros((feature_groups.max(initial=0) + 1, n_values), bool)
        differs[feature_groups[features[has_group]], copies[has_group]] = True
        groups, indexes = np.nonzero(differs)
        replaced = np.append(UNCHANGED, groups), np.append(0, indexes), feature_groups
        outputs = perturbations.compute_outputs(Replacements(rows, baselines, *replaced))
        if not outputs[0].any():
            return None
        projected = task.project_outputs(outputs, target)
        perturbed = np.full((*differs.shape, projected.shape[1]), projected[0])
        perturbed[groups, indexes] = projected[1:]
        compute_score = task.compute_attribution_score
        return compute_score(projected[0]) - compute_score(perturbed.mean(axis=1))

    effects = _refine_effects(compute_group_effects, features, len(perturbations.feature_indexes))
    if effects is None:
        return {}
    attributions = dict.fromkeys(flat_row, 0.0)
    named_effects = zip(perturbations.feature_indexes, effects.tolist(), strict=True)
    attributions |= {name: effect for name, effect in named_effects if effect}
    return dict(sorted(attributions.items(), key=lambda item: item[1], reverse=True))


def _refine_effects(
    compute_group_effects: Callable[[Array], Array | None], features: Array, n_features: int
) -> Array | None:
    """Return the effects, which are 0 outside `features`. A weak group shares its own equally."""
    effects, candidates = np.zeros(n_features), np.unique(features)
    while True:
        groups = np.arange(len(candidates)) % MAX_GROUPS
        feature_groups = np.full(n_features, _NO_GROUP)
        feature_groups[candidates] = groups
        if (group_effects := compute_group_effects(feature_groups)) is None:
            return None
        effects[candidates] = group_effects[groups] / np.bincount(groups)[groups]
        if len(candidates) <= MAX_GROUPS:
            return effects
        strongest = np.argsort(-np.abs(group_effects), kind="stable")[:N_REFINED_GROUPS]
        candidates = candidates[np.isin(groups, strongest)]


def compute_baseline_values(model: CompiledModel, count: int) -> Array:
    """Return `count` evenly spaced quantiles of each column's recent values, with NaN sorted last.

    The result has the shape (n_columns, count).
    """
    sample, n_columns = model.row_sample, model.row.n_columns
    indexes = sample.get_recent_indexes(BACKGROUND_ROWS)
    if not len(indexes):  # A model from format 1 starts without a sample.
        means = np.where(model.row.nominal | model.row.masked, np.nan, model.scaler.center)
        return np.repeat(means[:n_columns, None], count, axis=1)
    values, weights = sample.rows[indexes, :n_columns].T, sample.sample_weights[indexes]
    order = values.argsort(axis=1)
    midpoints = (np.arange(count) + 0.5) * weights.sum() / count
    ranks = (weights[order].cumsum(axis=1)[:, None, :] < midpoints[:, None]).sum(axis=2)
    columns = np.arange(n_columns)[:, None]
    quantiles: Array = values[columns, order[columns, ranks]]
    return quantiles
