"""The names of a compiled model's columns and category codes."""

import itertools
import operator
import sys
from collections.abc import Callable, Collection, Hashable, Mapping
from typing import Any

import numpy as np

from streamart.core.compiled_model import CompiledModel
from streamart.encoding.bounds import Bounds, get_feature_bounds
from streamart.encoding.limits import MAX_FEATURES
from streamart.encoding.scalars import hash_category
from streamart.encoding.timestamps import COMPONENT_RANGES, get_timestamp_component
from streamart.encoding.values import DEFAULT_MODE, NOMINAL_MODE, VERBATIM_MODE, ParseMode
from streamart.jit import Array, DeferredWrite, apply_atomically, compute_next_capacity

type ColumnKey = tuple[Hashable, bool]
"""A feature's name, and whether the column is nominal.

A feature with both numbers and categories has two columns, so one text value never turns a numeric
feature into a nominal one.
"""

# Unreferenced category names are pruned when the table has 1.5 times the referenced ones plus this.
_CATEGORY_PRUNING_MARGIN = 256
MAX_SPARSE_DENSITY = 1 / 3  # a row with values in a smaller fraction of the columns is sparse


class Vocabulary:
    """Assigns column indexes to new features, and maps between names and indexes or codes.

    Attributes
    ----------
    columns, numeric_indexes, nominal_indexes
        The key of each column, and the inverse mappings by feature name.
    n_evicted_columns
        The number of columns that were reused for another feature in this process.
    parse_modes
        The modes other than DEFAULT_MODE, by feature name.
    category_codes
        The code of each category name.
    code_cache
        The codes of raw values that need no parsing: simple text, and nominal integers.
    find_external_references
        Like `CompiledModel.find_referenced_categories`, for the pending rows of a wrapper.
    """

    def __init__(self, compiled_model: CompiledModel, bounds: Bounds) -> None:
        self.compiled_model, self.bounds = compiled_model, bounds
        self.columns: list[ColumnKey] = []
        self.numeric_indexes: dict[Hashable, int] = {}
        self.nominal_indexes: dict[Hashable, int] = {}
        self.n_evicted_columns = 0
        self.parse_modes: dict[Hashable, ParseMode] = {}
        self.category_codes: dict[str, float] = {}
        self.code_cache: dict[str | int, float] = {}
        self.find_external_references: Callable[[Array], Array] | None = None
        self._pruning_threshold = 0

    @property
    def nbytes(self) -> int:
        """The memory used by the tables and their keys."""
        codes = self.category_codes
        tables: list[Any] = [self.columns, self.numeric_indexes, self.nominal_indexes, codes]
        return sum(map(sys.getsizeof, itertools.chain(tables, *tables, codes.values())))

    def get_column_index(self, column: ColumnKey) -> int:
        """Return the index of `column` in the compiled model, or -1."""
        return self._get_index_table(column[1]).get(column[0], -1)

    def _get_index_table(self, is_nominal: bool) -> dict[Hashable, int]:
        return self.nominal_indexes if is_nominal else self.numeric_indexes

    def get_parse_mode(self, name: Hashable, nominal_features: Collection[Hashable]) -> ParseMode:
        """Return how to parse the feature `name`, given the user's `nominal_attributes`."""
        mode = self.parse_modes.get(name, DEFAULT_MODE)
        return mode | NOMINAL_MODE if name in nominal_features else mode

    def should_tokenize(self, mode: ParseMode) -> bool:
        """Return whether the text of a feature with this parse mode is split into tokens."""
        return self.compiled_model.uses_tokens and not mode & NOMINAL_MODE

    # Columns

    def add_columns(
        self,
        new_columns: Collection[ColumnKey],
        find_present: Callable[[], Array],
        coded_features: Collection[Hashable] = (),
    ) -> None:
        """Atomically add the new columns of a row. Past MAX_FEATURES, evict the least recent ones.

        `find_present` returns the indexes of the row's other columns, which are never evicted. The
        numbers of `coded_features` are parsed as categories from now on.
        """
        model, n_used = self.compiled_model, len(self.columns)
        n_columns, evicted = n_used + len(new_columns), []
        if n_columns > model.sizes["columns"]:
            self._grow_columns(n_columns, find_present)
        if n_columns > MAX_FEATURES:
            evicted = self._find_least_recent_columns(n_columns - MAX_FEATURES, find_present())
        if not evicted and self._try_add_numeric_columns(new_columns):
            return
        n_columns -= len(evicted)
        writes = model.row.build_writes(n_columns=n_columns)
        writes += model.build_writes(is_prediction_current=False)
        if evicted:
            writes += self._build_eviction_writes(evicted)
        # Sorted, so that the order of a row's keys cannot change the rounding of sums over columns.
        ordered = sorted(new_columns, key=lambda key: (key[1], str(key[0]), repr(key[0])))
        components = []
        for column, index in zip(ordered, [*range(n_used, n_columns), *evicted], strict=True):
            writes += self._build_key_writes(column, index, column[0] in coded_features)
            if not column[1] and (component := get_timestamp_component(column[0])):
                components.append((index, component))
        gates = model.calendar_gate.allocate_gates(len(components))
        for (index, component), gate in zip(components, gates, strict=True):
            writes += self._build_gate_writes(index, gate, component)
        apply_atomically(writes)

    def _try_add_numeric_columns(self, new_columns: Collection[ColumnKey]) -> bool:
        """Try the fast path for the numeric keys that sparse rows add, and return success."""
        names = [n for n, nominal in new_columns if type(n) is str and not (nominal or "@" in n)]
        if len(names) < len(new_columns) or self.bounds or self.parse_modes:
            return False
        names.sort()
        n_used = len(self.columns)
        writes = self.compiled_model.row.build_writes(n_columns=n_used + len(names))
        writes.append((self.columns.extend, zip(names, itertools.repeat(False))))
        writes.append((self.numeric_indexes.update, zip(names, itertools.count(n_used))))
        apply_atomically(writes)
        return True

    def _grow_columns(self, n_columns: int, find_present: Callable[[], Array]) -> None:
        """Grow the column capacity. It doubles for sparse rows, which keep adding features."""
        model, capacity = self.compiled_model, self.compiled_model.sizes["columns"]
        if capacity < MAX_FEATURES:
            if len(find_present()) < MAX_SPARSE_DENSITY * capacity:
                capacity = max(n_columns, 2 * capacity)
            else:
                capacity = compute_next_capacity(capacity, n_columns)
            model.is_prediction_current = False
            model.resize(columns=min(capacity, MAX_FEATURES))

    def _find_least_recent_columns(self, count: int, protected: Array) -> list[int]:
        model, indexes = self.compiled_model, []
        last_seen = np.maximum(model.last_seen_row[: len(self.columns)], model.last_complete_row)
        last_seen[protected] = model.n_rows + 1
        for _ in range(count):
            indexes.append(oldest := int(last_seen.argmin()))
            last_seen[oldest] = model.n_rows + 2
        return indexes

    def _build_eviction_writes(self, indexes: list[int]) -> list[DeferredWrite]:
        selector: Any = indexes[0] if len(indexes) == 1 else np.array(indexes)  # An int is faster.
        writes = self.compiled_model.build_clear_writes("columns", selector)
        writes.append((setattr, self, "n_evicted_columns", self.n_evicted_columns + len(indexes)))
        evicted = set(indexes)
        for index in indexes:
            name, is_nominal = self.columns[index]
            writes.append((operator.delitem, self._get_index_table(is_nominal), name))
            sibling = self.get_column_index((name, not is_nominal))
            if sibling < 0 or sibling in evicted:
                writes.append((self.parse_modes.pop, name, None))
        return writes

    def _build_key_writes(self, key: ColumnKey, index: int, is_coded: bool) -> list[DeferredWrite]:
        model, (name, is_nominal) = self.compiled_model, key
        writes: list[DeferredWrite] = [
            (operator.setitem, self.columns, slice(index, index + 1), [key]),
            (operator.setitem, self._get_index_table(is_nominal), name, index),
            (operator.setitem, model.row.nominal, index, is_nominal),
        ]
        if mode := NOMINAL_MODE if is_coded else self.parse_modes.get(name):
            writes.append((operator.setitem, self.parse_modes, name, mode))
            writes.append((operator.setitem, model.row.parse_modes, index, mode))
        if not is_nominal and (limits := get_feature_bounds(self.bounds, name)) is not None:
            writes += model.scaler.build_bounds_writes(index, *limits)
        return writes

    def _build_gate_writes(self, index: int, gate: int, component: str) -> list[DeferredWrite]:
        """Return the writes that mask a timestamp component until its gate enables it."""
        model, limits = self.compiled_model, COMPONENT_RANGES[component]
        is_hour = component == "hour"
        return [
            (operator.setitem, model.row.masked, index, True),
            *model.calendar_gate.build_reset_writes(gate, index, limits or (0, 0), is_hour),
            *(model.scaler.build_cyclic_range_writes(index, *limits) if limits else ()),
        ]

    # Categories

    def add_categories(self, codes: Mapping[str, float]) -> None:
        """Record the categories of the rows just learned, and periodically prune unused ones."""
        self.category_codes.update(codes)
        if len(self.category_codes) > self._pruning_threshold:
            referenced = self.get_referenced_categories()
            is_referenced = map(referenced.__contains__, map(str, self.code_cache))
            cached = dict(itertools.compress(self.code_cache.items(), is_referenced))
            updates = (self.category_codes.update, referenced), (self.code_cache.update, cached)
            apply_atomically([(self.category_codes.clear,), (self.code_cache.clear,), *updates])
            self._pruning_threshold = 3 * len(referenced) // 2 + _CATEGORY_PRUNING_MARGIN

    def get_referenced_categories(self) -> dict[str, float]:
        """Return the subset of `category_codes` that the model or a wrapper refers to."""
        if not self.category_codes:
            return {}
        codes = np.fromiter(self.category_codes.values(), np.float64, len(self.category_codes))
        is_referenced = self.compiled_model.find_referenced_categories(codes)
        if self.find_external_references:
            is_referenced |= self.find_external_references(codes)
        return dict(itertools.compress(self.category_codes.items(), is_referenced.tolist()))

    def get_category_names(self) -> dict[float, str]:
        """Return the name of each category code."""
        return {code: name for name, code in self.category_codes.items()}

    def restore(self, columns: list[ColumnKey], categories: list[str]) -> None:
        """Load the saved names after the compiled model's state, or raise `ValueError`."""
        row = self.compiled_model.row
        self.columns[:] = columns
        for index, (name, is_nominal) in enumerate(columns):
            self._get_index_table(is_nominal)[name] = index
        self.category_codes.update({name: hash_category(name) for name in categories})
        for (name, _), mode in zip(columns, row.parse_modes.tolist(), strict=False):
            if mode not in (DEFAULT_MODE, VERBATIM_MODE, NOMINAL_MODE):
                raise ValueError(f"the feature {name!r} has the unknown parse mode {mode}")
            if mode:
                self.parse_modes[name] = mode
        n_distinct = len(self.numeric_indexes) + len(self.nominal_indexes)
        nominal_flags = [is_nominal for _, is_nominal in columns]
        if n_distinct != len(columns) or nominal_flags != row.nominal[: row.n_columns].tolist():
            raise ValueError("the feature names do not match the columns")
