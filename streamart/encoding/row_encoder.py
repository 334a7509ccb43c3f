"""Encodes one dict as a single-row `InputBatch`."""

import array
import dataclasses
import itertools
import math
import struct
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from streamart.core.input_batch import (
    BITMASK_WORD_BITS,
    GRADE,
    LEARN,
    MAX_ROW_TOKENS,
    NOVELTY,
    PREDICT,
    InputBatch,
)
from streamart.encoding.bounds import check_value_in_bounds
from streamart.encoding.dict_reader import N_COMPONENTS, UNREAD_NEW_NUMBERS, DictReader
from streamart.encoding.limits import MAX_FEATURES, check_feature_count
from streamart.encoding.nested import flatten_row, is_nested
from streamart.encoding.timestamps import TimestampComponents, get_component_names, parse_timestamp
from streamart.encoding.tokens import hash_tokens, is_free_text
from streamart.encoding.values import (
    DEFAULT_MODE,
    MAX_CATEGORY_LENGTH,
    NOMINAL_MODE,
    compute_cacheable_code,
    encode_short_value,
    encode_value,
)
from streamart.encoding.vocabulary import ColumnKey, Vocabulary
from streamart.jit import Array, apply_atomically

STEP_OPERATIONS = (PREDICT, GRADE, LEARN, NOVELTY)
PREDICT_STEP, PREDICT_PROBA_STEP, LEARN_STEP, NOVELTY_STEP = range(len(STEP_OPERATIONS))
"""The steps of `RowEncoder.input_batch`. Each applies one operation to its only row."""

_ALL_COMPONENTS_MASK = 2**N_COMPONENTS - 1
_pack_timestamp = struct.Struct(f"{N_COMPONENTS}d").pack_into


@dataclasses.dataclass(slots=True)
class UnseenFeatures:
    """The columns and categories of a row that the vocabulary lacks, with their encoded values."""

    columns: dict[ColumnKey, float]
    categories: dict[str, float]


class RowEncoder:
    """The compiled `DictReader` encodes the common types of value, and Python encodes the rest."""

    def __init__(self, vocabulary: Vocabulary, nominal_features: frozenset[Hashable]) -> None:
        self.vocabulary, self.nominal_features = vocabulary, nominal_features
        uses_tokens = vocabulary.compiled_model.uses_tokens
        self.input_batch = InputBatch.get_row_factory(STEP_OPERATIONS, uses_tokens)()
        self.reader: DictReader | None = None  # built on first use, like `read_dict`
        self.read_dict: Callable[[Any], int] | None = None
        self._unread_names: list[Hashable] = []  # the features that `read_dict` skipped
        self._timestamp_columns: dict[Hashable, int] = {}  # the column of the first component
        # A row is predicted and then learned, so each feature's last parsed timestamp is cached.
        self._last_timestamps: dict[Hashable, tuple[Any, TimestampComponents | None]] = {}
        self._tokens: Sequence[int] = ()  # of the encoded row
        self._synchronized_columns, self._n_synchronized_outputs = (-1, -1, -1), -1
        self.synchronize_buffers()

    def synchronize_buffers(self) -> None:
        """Adapt to new columns and outputs of the model. It can be repeated after an interrupt."""
        vocabulary, batch = self.vocabulary, self.input_batch
        capacity = vocabulary.compiled_model.sizes["columns"]
        columns = capacity, vocabulary.n_evicted_columns, len(vocabulary.parse_modes)
        if columns != self._synchronized_columns:
            if capacity != self._synchronized_columns[0]:
                values = np.full((capacity + 1, 1), np.nan)
                bitmask = np.zeros(capacity // BITMASK_WORD_BITS + 1, np.int64)
                writes = batch.build_writes(values=values, column_bitmask=bitmask)
                apply_atomically(writes + batch.build_writes(source_indexes=np.arange(capacity)))
                self._value_buffer: Any = values[:, 0].data
                self._bitmask_buffer: Any = bitmask.view(np.uint64).data
            if self.reader:
                self.reader.clear_key_cache()
            self._timestamp_columns.clear()
            self._last_timestamps.clear()
            self._synchronized_columns = columns
        if (n_outputs := vocabulary.compiled_model.count_outputs()) != self._n_synchronized_outputs:
            batch.outputs = np.zeros((1, n_outputs))
            self.get_outputs = batch.outputs[0].tolist
            self._n_synchronized_outputs = n_outputs

    def compile_reader(self) -> Callable[[Any], int]:
        """Set and return `read_dict`."""
        tables = self.nominal_features, self._timestamp_columns, self._unread_names
        self.reader = self.reader or DictReader(self.input_batch, self.vocabulary, *tables)
        self.read_dict = read_dict = self.reader.bind_entry_point()
        return read_dict

    def encode(self, x: Mapping[Any, Any]) -> UnseenFeatures | None:
        """Overwrite the batch's row with `x`, and return what the vocabulary lacks, if anything."""
        status = (self.read_dict or self.compile_reader())(x)
        return self.encode_unread_values(x, status) if status else None

    def register_columns(self, x: Mapping[Any, Any], unseen: UnseenFeatures | None) -> None:
        """Add the new columns of `x` and encode it again. It can be repeated after an interrupt."""
        new_columns, vocabulary = unseen.columns if unseen else {}, self.vocabulary
        # They are added atomically, so the first one shows whether that has happened.
        if new_columns and vocabulary.get_column_index(next(iter(new_columns))) < 0:
            vocabulary.add_columns(new_columns, self._find_present_columns)
        self.synchronize_buffers()
        if new_columns:
            self.encode(x)

    def check_bounds(self, unseen: UnseenFeatures | None) -> None:
        """Raise `ValueError` if the encoded row has a value outside the user's bounds."""
        if (bounds := self.vocabulary.bounds) is not None:
            known = zip(self.vocabulary.columns, self._value_buffer.tolist(), strict=False)
            new = unseen.columns.items() if unseen else ()
            for (name, is_nominal), value in itertools.chain(known, new):
                check_value_in_bounds(bounds, name, math.nan if is_nominal else value)

    def encode_unread_values(self, x: Mapping[Any, Any], status: int) -> UnseenFeatures | None:
        """Encode the values that `read_dict` skipped. `status` is its result."""
        if status == UNREAD_NEW_NUMBERS:
            return UnseenFeatures({(name, False): x[name] for name in self._unread_names}, {})
        if type(x) is not dict:
            if not isinstance(x, Mapping):
                raise TypeError(f"a row must be a dict of features, not {type(x).__name__}")
            return self.encode(dict(x))
        check_feature_count(len(x))
        vocabulary, unseen, self._tokens = self.vocabulary, None, ()
        nominal, uses_tokens = vocabulary.nominal_indexes, vocabulary.compiled_model.uses_tokens
        for name in self._unread_names:
            if (value := x[name]) is None:
                continue
            if name in self._timestamp_columns and self._try_encode_timestamp(name, value):
                continue
            is_short = type(value) is str and len(value) <= MAX_CATEGORY_LENGTH
            if code := is_short and name in nominal and compute_cacheable_code(value, uses_tokens):
                self._write_column(nominal[name], code)
                if value in vocabulary.category_codes:
                    vocabulary.code_cache[value] = code
                else:
                    unseen = unseen or UnseenFeatures({}, {})
                    unseen.categories[value] = code
            elif is_nested(value):
                return self.encode(flatten_row(x))
            else:
                unseen = self._encode_any_value(name, value, unseen)
        if unseen and len(unseen.columns) + len(vocabulary.columns) > MAX_FEATURES:
            check_feature_count(len(unseen.columns) + len(self._find_present_columns()))
        return unseen

    def _try_encode_timestamp(self, name: Hashable, value: Any) -> bool:
        """Write the components of `value` if it is a timestamp, and return whether it is."""
        last_value, components = self._last_timestamps[name]
        if value is not last_value:
            self._last_timestamps[name] = value, (components := parse_timestamp(value))
        if components:
            first_column = self._timestamp_columns[name]
            word, bit = divmod(first_column, BITMASK_WORD_BITS)
            self._bitmask_buffer[word] |= _ALL_COMPONENTS_MASK << bit
            buffer = self._value_buffer
            _pack_timestamp(buffer, buffer.itemsize * first_column, *components)
        return components is not None

    def _cache_timestamp(self, name: Hashable, value: Any, components: TimestampComponents) -> None:
        """Enable the fast path for `name` if its columns are adjacent within one bitmask word."""
        indexes = self.vocabulary.numeric_indexes
        columns = [indexes.get(component, -1) for component in get_component_names(name)]
        first, last = columns[0], columns[0] + N_COMPONENTS - 1
        is_in_one_word = first // BITMASK_WORD_BITS == last // BITMASK_WORD_BITS
        if is_in_one_word and columns == [*range(first, last + 1)]:
            self._last_timestamps[name] = value, components
            self._timestamp_columns[name] = first

    def _encode_any_value(
        self, name: Hashable, value: Any, unseen: UnseenFeatures | None
    ) -> UnseenFeatures | None:
        """Encode a scalar of any type, and return `unseen` with what it adds."""
        vocabulary, value_type = self.vocabulary, type(value)
        mode = vocabulary.get_parse_mode(name, self.nominal_features)
        if (value_type is str and len(value) <= MAX_CATEGORY_LENGTH) or value_type is int:
            category, number, components = encode_short_value(None, value, mode)
        else:
            category, number, components = encode_value(name, value, mode)
        if category is not None:
            if category not in vocabulary.category_codes:
                unseen = unseen or UnseenFeatures({}, {})
                unseen.categories[category] = number
            elif value_type is int and mode & NOMINAL_MODE:
                vocabulary.code_cache[value] = number
            is_text = isinstance(value, str) and vocabulary.should_tokenize(mode)
            if is_text and is_free_text(value) and (tokens := hash_tokens(name, value)):
                self._write_tokens(sorted([*self._tokens, *tokens]) if self._tokens else tokens)
        unseen = self._write_feature(name, category is not None, number, unseen)
        if components:
            for component_name, number in zip(get_component_names(name), components, strict=True):
                unseen = self._write_feature(component_name, False, number, unseen)
            if mode == DEFAULT_MODE:
                self._cache_timestamp(name, value, components)
        return unseen

    def _write_feature(
        self, name: Hashable, is_nominal: bool, number: float, unseen: UnseenFeatures | None
    ) -> UnseenFeatures | None:
        """Write `number` to the feature's column or, if there is none, add it to `unseen`."""
        vocabulary = self.vocabulary
        indexes = vocabulary.nominal_indexes if is_nominal else vocabulary.numeric_indexes
        if math.isnan(number):
            return unseen
        if name in indexes:
            self._write_column(indexes[name], number)
        else:
            unseen = unseen or UnseenFeatures({}, {})
            unseen.columns[name, is_nominal] = number
        return unseen

    def _write_column(self, column: int, number: float) -> None:
        """Do as `InputBatch.set_value`, which is much slower when Python calls it."""
        self._bitmask_buffer[column // BITMASK_WORD_BITS] |= 1 << column % BITMASK_WORD_BITS
        self._value_buffer[column] = number

    def _write_tokens(self, tokens: Sequence[int]) -> None:
        batch, tokens = self.input_batch, tokens[:MAX_ROW_TOKENS]
        batch.tokens.data[: len(tokens)] = array.array("I", tokens)
        batch.token_offsets[1] = len(tokens)
        self._tokens = tokens

    def _find_present_columns(self) -> Array:
        """Return the indexes of the known columns in which the encoded row has a value."""
        return np.flatnonzero(np.isfinite(self.input_batch.values[:, 0]))
