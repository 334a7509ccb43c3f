"""Permutation importance on a model's sample of learned rows."""

from collections.abc import Hashable
from typing import Any

import numpy as np

from streamart.encoding.row_encoder import RowEncoder
from streamart.explain.perturbations import UNCHANGED, EncodedRows, Replacements, RowPerturbations
from streamart.jit import Array
from streamart.tasks.base import ExplainableTask

PREDICTION_BUDGET = 30_000  # exceeded only if one pass over the sample needs more
MAX_PASSES = 4
PERTURBED_FRACTION = 0.3  # of each row's features, replaced before the measurement


def compute_importances(task: ExplainableTask[Any], encoder: RowEncoder) -> dict[Hashable, float]:
    """Return the permutation importance of each feature, normalized to sum to 1.

    The model has learned the sampled rows, and memorization would credit all features equally. So
    PERTURBED_FRACTION of each row's features are first replaced by those of another row.
    """
    perturbations = RowPerturbations(encoder)
    indexes = perturbations.model.row_sample.get_recent_indexes()
    losses = np.zeros(len(perturbations.feature_indexes))
    if len(indexes) and len(losses):
        losses = _compute_permutation_losses(task, perturbations, indexes)
    importances = np.nan_to_num(losses).clip(min=0)
    importances /= importances.sum() or 1
    return dict(zip(perturbations.feature_indexes, importances.tolist(), strict=True))


def _load_sampled_rows(perturbations: RowPerturbations, indexes: Array) -> EncodedRows:
    """Return sampled rows, with the latest value in each monotonic column.

    Free text is tokenized from its category name, if the vocabulary still has that.
    """
    vocabulary, model = perturbations.vocabulary, perturbations.model
    n_columns = model.row.n_columns
    sampled = model.row_sample.rows[indexes, :n_columns].T
    latest = model.scaler.previous_value[:n_columns, None]
    values = np.where(perturbations.find_monotonic_columns(), latest, sampled)
    texts = {code: text for text, code in vocabulary.get_referenced_categories().items()}
    columns = vocabulary.nominal_indexes.items() if model.uses_tokens else ()
    tokens = [
        perturbations.extract_tokens({name: texts.get(row[column]) for name, column in columns})
        for row in values.T
    ]
    return EncodedRows(values, tokens if any(tokens) else ())


def _compute_permutation_losses(
    task: ExplainableTask[Any], perturbations: RowPerturbations, indexes: Array
) -> Array:
    """Return each feature's mean increase in loss when it is resampled, summed over the passes."""
    sample, sampled = perturbations.model.row_sample, _load_sampled_rows(perturbations, indexes)
    n_features, n_rows = len(perturbations.feature_indexes), len(indexes)
    targets, counts = sample.targets[indexes], sample.sample_weights[indexes]
    weights, feature_groups = counts / counts.sum(), np.arange(n_features)
    rng, total_losses = np.random.default_rng(0), np.zeros(n_features)
    for _ in range(min(max(PREDICTION_BUDGET // (n_rows * n_features), 1), MAX_PASSES)):
        is_replaced = rng.random((n_features, n_rows)) < PERTURBED_FRACTION
        rows = _mix_rows(perturbations, sampled, rng.choice(n_rows, n_rows, p=weights), is_replaced)
        donors = _mix_rows(perturbations, rows, rng.choice(n_rows, n_rows, p=weights), ~is_replaced)
        unchanged = np.full(n_rows, UNCHANGED), np.arange(n_rows), feature_groups
        outputs = perturbations.compute_outputs(Replacements(rows, donors, *unchanged))
        features, row_indexes = perturbations.find_differences(rows, donors)
        replacements = Replacements(rows, donors, features, row_indexes, feature_groups)
        losses = np.zeros(n_features)
        for chunk, perturbed in perturbations.iter_output_chunks(replacements):
            i = row_indexes[chunk]
            increases = task.compute_loss_increase(targets[i], outputs[i], perturbed)
            losses += np.bincount(features[chunk], increases * weights[i], n_features)
        total_losses += losses / np.maximum(~is_replaced @ weights, weights.min())
    return total_losses


def _mix_rows(
    perturbations: RowPerturbations, rows: EncodedRows, donor_indexes: Array, is_replaced: Array
) -> EncodedRows:
    """Return `rows` with feature f of row i from row `donor_indexes[i]` if `is_replaced[f, i]`."""
    column_mask = is_replaced[perturbations.column_to_feature]
    values = np.where(column_mask, rows.values[:, donor_indexes], rows.values)
    tokens = [
        {f: hashes for f, hashes in row_tokens.items() if not is_replaced[f, i]}
        | {f: hashes for f, hashes in rows.tokens[donor_indexes[i]].items() if is_replaced[f, i]}
        for i, row_tokens in enumerate(rows.tokens)
    ]
    return EncodedRows(values, tokens)
