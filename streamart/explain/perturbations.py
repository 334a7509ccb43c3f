"""The outputs of a compiled model for rows in which some features come from a donor row."""

import itertools
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from streamart.core.compiled_model import run_steps
from streamart.core.input_batch import GRADE, InputBatch
from streamart.core.scaler import MONOTONIC_THRESHOLD
from streamart.encoding.row_encoder import RowEncoder
from streamart.encoding.timestamps import get_source_feature
from streamart.encoding.tokens import hash_tokens
from streamart.jit import Array, compile_and_bind

UNCHANGED = -1  # the group index that replaces no feature
MAX_CHUNK_VALUES = 2**17  # inputs or outputs per compiled call, which bounds the memory

type FeatureTokens = dict[int, Sequence[int]]
"""The token hashes of a row's free text, by feature index."""


class EncodedRows(NamedTuple):
    """`values` has the shape (n_columns, n_rows). `tokens` is empty if no row has any."""

    values: Array
    tokens: Sequence[FeatureTokens] = ()


class Replacements(NamedTuple):
    """Perturbed row i is row `row_indexes[i]`, with the features of `groups[i]` from `donors`."""

    rows: EncodedRows
    donors: EncodedRows
    groups: Array
    row_indexes: Array
    feature_groups: Array  # the group of each feature


class RowPerturbations:
    """A feature comprises all the columns that are derived from one key of the user's row."""

    def __init__(self, encoder: RowEncoder) -> None:
        self.vocabulary, self._nominal_features = encoder.vocabulary, encoder.nominal_features
        self.model = self.vocabulary.compiled_model
        names = [name for name, _ in self.vocabulary.columns]
        for column in self.model.calendar_gate.column_indexes.tolist():
            if column >= 0:
                names[column] = get_source_feature(self.vocabulary.columns[column][0])
        self.feature_indexes = dict(zip(dict.fromkeys(names), itertools.count()))
        self.column_to_feature = np.array([self.feature_indexes[name] for name in names], np.int64)

    def extract_tokens(self, flat_row: Mapping[Hashable, Any]) -> FeatureTokens:
        """Return the tokens of each free-text feature, for a row without nested values."""
        vocabulary, tokens = self.vocabulary, {}
        for name, value in flat_row.items():
            if isinstance(value, str) and name in self.feature_indexes:
                mode = vocabulary.get_parse_mode(name, self._nominal_features)
                if vocabulary.should_tokenize(mode) and (hashes := hash_tokens(name, value)):
                    tokens[self.feature_indexes[name]] = hashes
        return tokens

    def find_differences(self, rows: EncodedRows, donors: EncodedRows) -> tuple[Array, Array]:
        """Return the feature indexes and the row indexes at which `rows` and `donors` differ."""
        differs = np.zeros((len(self.feature_indexes), rows.values.shape[1]), bool)
        is_present = np.isfinite(rows.values) | np.isfinite(donors.values)
        columns, row_indexes = np.nonzero((rows.values != donors.values) & is_present)
        differs[self.column_to_feature[columns], row_indexes] = True
        for index, tokens in enumerate(rows.tokens):
            donor_tokens = donors.tokens[index] if donors.tokens else {}
            differs[[f for f in tokens if tokens[f] != donor_tokens.get(f)], index] = True
        features, row_indexes = np.nonzero(differs)
        return features, row_indexes

    def iter_output_chunks(self, replacements: Replacements) -> Iterator[tuple[slice, Array]]:
        """Yield consecutive slices of the perturbed rows, with their outputs."""
        rows, donors, groups, row_indexes, feature_groups = replacements
        column_groups = feature_groups[self.column_to_feature, None]
        width = max(len(self.column_to_feature), self.model.count_outputs(), 1)
        chunk_size = max(MAX_CHUNK_VALUES // width, 1)
        for start in range(0, len(row_indexes), chunk_size):
            chunk = slice(start, start + chunk_size)
            donated, original = (r.values.take(row_indexes[chunk], axis=1) for r in (donors, rows))
            values = np.where(column_groups == groups[chunk], donated, original)
            token_fields = _build_token_fields(replacements, chunk) if rows.tokens else {}
            yield chunk, self._predict_batch(InputBatch(values=values, **token_fields))

    def compute_outputs(self, replacements: Replacements) -> Array:
        """Return the outputs of all perturbed rows."""
        return np.concatenate([outputs for _, outputs in self.iter_output_chunks(replacements)])

    def _predict_batch(self, batch: InputBatch) -> Array:
        n_columns, n_rows = batch.values.shape
        batch.source_indexes, batch.row_indexes = np.arange(n_columns), np.arange(n_rows)
        batch.operations, batch.predictions = np.full(n_rows, GRADE, np.uint8), np.empty(n_rows)
        batch.outputs = np.zeros((n_rows, self.model.count_outputs()))
        compile_and_bind(run_steps, self.model, batch)(0, n_rows)
        return batch.outputs

    def find_monotonic_columns(self) -> Array:
        """Return a mask, (n_columns, 1), of the columns that are ignored for being monotonic.

        They are not perturbed, because an earlier value would make them active. If no other column
        varies, the model does use them, and the mask is all false.
        """
        scaler, n_columns = self.model.scaler, self.model.row.n_columns
        direction, n_changes = scaler.direction[:n_columns], scaler.n_changes[:n_columns]
        is_monotonic: Array = (np.abs(direction) == 1) & (n_changes > MONOTONIC_THRESHOLD)
        return is_monotonic[:, None] & ((n_changes > 1) & ~is_monotonic).any()


def _build_token_fields(replacements: Replacements, chunk: slice) -> dict[str, Array]:
    """Return the token fields of the `InputBatch` for one chunk of perturbed rows."""
    rows, donors, groups, row_indexes, feature_groups = replacements
    token_arrays = []
    for group, index in zip(groups[chunk].tolist(), row_indexes[chunk].tolist(), strict=True):
        donor_tokens = donors.tokens[index] if donors.tokens else {}
        retained = [t for f, t in rows.tokens[index].items() if feature_groups.item(f) != group]
        replaced = [t for f, t in donor_tokens.items() if feature_groups.item(f) == group]
        token_arrays.append(np.sort(np.fromiter(itertools.chain(*retained, *replaced), np.uint32)))
    offsets = np.cumsum([0, *map(len, token_arrays)])
    return {"tokens": np.concatenate(token_arrays), "token_offsets": offsets}
