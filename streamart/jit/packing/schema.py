"""A state class's declarations as arrays, and the kernels that interpret them.

One set of kernels saves, loads and validates every state class, with no Python call per array.
`root` is the address of the outermost state.
"""

import numpy as np

from streamart.jit.kernels import kernel
from streamart.jit.memory import view_words_at
from streamart.jit.packing import run_length
from streamart.jit.packing.run_length import count_groups, read_partial_word
from streamart.jit.structs.base import Struct
from streamart.jit.structs.buffers import CACHE_LINE_BYTES, WORD_BYTES, Array
from streamart.jit.structs.fields import array, child
from streamart.migrations.dumps import GROUP_WORDS

NO_VIOLATION = INVALID = PATH_END = -1
_MAX_ARRAY_BYTES = 2.0**47  # exceeds any RAM, and sums of such sizes cannot overflow


class LocationTable(Struct):
    """The location of each field, as a path of word offsets from the root through child tables."""

    paths: Array = array(np.int64, "locations", "depth")  # padded with PATH_END

    @kernel(returns_array=True)
    def view_words(self, root: int, location: int, count: int) -> Array:
        """Return a view of the `count` words at `location`."""
        paths = self.paths
        address = root + WORD_BYTES * paths[location, 0]
        for depth in range(1, paths.shape[1]):
            if paths[location, depth] == PATH_END:
                break
            address = view_words_at(address, 1)[0] + WORD_BYTES * paths[location, depth]
        return view_words_at(address, count)


class NumberTable(Struct):
    """The saved scalars and dimension sizes, in dump order."""

    location: Array = array(np.int64, "numbers")
    min_value: Array = array(np.int64, "numbers")
    max_value: Array = array(np.int64, "numbers")


class ArrayTable(Struct):
    """All arrays, in dump order."""

    location: Array = array(np.int64, "arrays")
    n_dims: Array = array(np.int64, "arrays")
    fixed_size: Array = array(np.int64, "arrays", "dims")
    size_index: Array = array(np.int64, "arrays", "dims")  # in NumberTable; -1 for a fixed size
    item_bytes: Array = array(np.int64, "arrays")
    fill_word: Array = array(np.int64, "arrays")  # the fill value, repeated to 8 bytes
    is_saved: Array = array(np.bool_, "arrays")
    is_restored: Array = array(np.bool_, "arrays")

    @kernel
    def get_declared_size(self, index: int, axis: int, numbers: Array) -> int:
        """Return the size of `axis` of array `index`, given a dump's `numbers`."""
        size_index = self.size_index[index, axis]
        size: int = numbers[size_index] if size_index >= 0 else self.fixed_size[index, axis]
        return size

    @kernel
    def count_bytes(self, index: int, descriptor: Array) -> int:
        """Return the size of array `index`, given its `descriptor`."""
        n_bytes: int = self.item_bytes[index]
        for i in range(1, len(descriptor)):
            n_bytes *= descriptor[i]
        return n_bytes


class CountConstraints(Struct):
    """The ints that must be from 0 to a limit, inclusive."""

    location: Array = array(np.int64, "counts")
    limit_location: Array = array(np.int64, "counts")


class IndexConstraints(Struct):
    """The arrays whose items must be less than a limit."""

    array_index: Array = array(np.int64, "indexes")  # in ArrayTable
    limit_location: Array = array(np.int64, "indexes")
    sentinel_bits: Array = array(np.int64, "indexes")  # of -1; 0 for an unsigned dtype
    max_bits: Array = array(np.int64, "indexes")  # of the dtype's maximum
    is_float: Array = array(np.bool_, "indexes")


class Schema(Struct):
    """The declarations of a state class and its descendants."""

    locations: LocationTable = child(LocationTable)
    numbers: NumberTable = child(NumberTable)
    arrays: ArrayTable = child(ArrayTable)
    count_constraints: CountConstraints = child(CountConstraints)
    index_constraints: IndexConstraints = child(IndexConstraints)

    @kernel(returns_array=True)
    def get_array_descriptor(self, root: int, index: int) -> Array:
        """Return a view of the address and shape of array `index`."""
        arrays = self.arrays
        return self.locations.view_words(root, arrays.location[index], 1 + arrays.n_dims[index])

    @kernel
    def count_masks(self, root: int) -> int:
        """Return the number of run-length masks of all saved arrays."""
        arrays, count = self.arrays, 0
        for i in range(len(arrays.location)):
            if arrays.is_saved[i]:
                count += count_groups(arrays.count_bytes(i, self.get_array_descriptor(root, i)))
        return count


def count_total_bytes(schema: Schema, root: int) -> int:
    """Return the total size of all arrays."""
    total = 0
    for i in range(len(schema.arrays.location)):
        total += schema.arrays.count_bytes(i, schema.get_array_descriptor(root, i))
    return total


def write_dump(schema: Schema, root: int, destination: int, capacity: int) -> int:
    """Write a dump at `destination` and return its word count, or INVALID for an undeclared shape.

    If the dump might exceed `capacity` words, write nothing and return a sufficient capacity.
    """
    arrays, locations, n_masks = schema.arrays, schema.numbers.location, schema.count_masks(root)
    max_words = len(locations) + n_masks * (1 + GROUP_WORDS) + 1
    if max_words > capacity:
        return max_words
    numbers = view_words_at(destination, len(locations))
    for i in range(len(locations)):
        numbers[i] = schema.locations.view_words(root, locations[i], 1)[0]
    next_mask = destination + WORD_BYTES * len(locations)
    end = next_mask + WORD_BYTES * n_masks
    for i in range(len(arrays.location)):
        if arrays.is_saved[i]:
            descriptor = schema.get_array_descriptor(root, i)
            for axis in range(len(descriptor) - 1):
                if descriptor[1 + axis] != arrays.get_declared_size(i, axis, numbers):
                    return INVALID
            n_bytes = arrays.count_bytes(i, descriptor)
            masks = view_words_at(next_mask, count_groups(n_bytes))
            end = run_length.compress_array(descriptor[0], n_bytes, masks, end)
            next_mask += WORD_BYTES * len(masks)
    return (end - destination) // WORD_BYTES


def read_shapes(schema: Schema, root: int, source: int, n_words: int) -> int:
    """Load a dump's numbers and shapes. Return the bytes that its arrays require, or INVALID."""
    arrays, numbers, n_numbers = schema.arrays, schema.numbers, len(schema.numbers.location)
    if n_words < n_numbers:
        return INVALID
    values, total_bytes = view_words_at(source, n_numbers), 0
    for i in range(n_numbers):
        if not numbers.min_value[i] <= values[i] <= numbers.max_value[i]:
            return INVALID
        schema.locations.view_words(root, numbers.location[i], 1)[0] = values[i]
    for i in range(len(arrays.location)):
        if arrays.is_restored[i]:
            descriptor, extent = schema.get_array_descriptor(root, i), float(arrays.item_bytes[i])
            for axis in range(len(descriptor) - 1):
                descriptor[1 + axis] = arrays.get_declared_size(i, axis, values)
                extent *= max(descriptor[1 + axis], 1)
            if extent > _MAX_ARRAY_BYTES:
                return INVALID
            total_bytes += _round_up_to_cache_line(arrays.count_bytes(i, descriptor))
    n_masks = schema.count_masks(root)
    n_stored = n_words - n_numbers - n_masks
    if n_stored < 0:
        return INVALID
    masks = view_words_at(source + WORD_BYTES * n_numbers, n_masks)
    return total_bytes if run_length.count_stored_words(masks) == n_stored else INVALID


def read_arrays(schema: Schema, root: int, source: int, destination: int) -> int:
    """After `read_shapes`, load the arrays into zeroed memory. Return the number of words read."""
    arrays, next_mask = schema.arrays, source + WORD_BYTES * len(schema.numbers.location)
    end = next_mask + WORD_BYTES * schema.count_masks(root)
    for i in range(len(arrays.location)):
        if arrays.is_restored[i]:
            descriptor = schema.get_array_descriptor(root, i)
            descriptor[0], n_bytes = destination, arrays.count_bytes(i, descriptor)
            padded_bytes, fill_word = _round_up_to_cache_line(n_bytes), arrays.fill_word[i]
            if arrays.is_saved[i]:
                masks = view_words_at(next_mask, count_groups(n_bytes))
                end = run_length.decompress_array(masks, end, destination, n_bytes)
                next_mask += WORD_BYTES * len(masks)
            elif fill_word:
                _fill_words(view_words_at(destination, padded_bytes // WORD_BYTES), fill_word)
            destination += padded_bytes
    return (end - source) // WORD_BYTES


def find_violation(schema: Schema, root: int) -> int:
    """Return the index of the first violated constraint, counts first, or NO_VIOLATION."""
    locations, arrays = schema.locations, schema.arrays
    counts, indexes = schema.count_constraints, schema.index_constraints
    for i in range(len(counts.location)):
        limit = locations.view_words(root, counts.limit_location[i], 1)[0]
        if not 0 <= locations.view_words(root, counts.location[i], 1)[0] <= limit:
            return i
    for i in range(len(indexes.array_index)):
        index, sentinel = indexes.array_index[i], indexes.sentinel_bits[i]
        descriptor, width = schema.get_array_descriptor(root, index), 8 * arrays.item_bytes[index]
        maximum = max(locations.view_words(root, indexes.limit_location[i], 1)[0] - 1, 0)
        if indexes.is_float[i]:  # Non-negative floats have the same order as their bit patterns.
            as_f32, as_f64 = np.float32(maximum), np.float64(maximum)
            maximum = as_f32.view(np.int32) if width == 32 else as_f64.view(np.int64)
        maximum, n_bytes = min(maximum, indexes.max_bits[i]), arrays.count_bytes(index, descriptor)
        if _has_invalid_index(descriptor[0], n_bytes, width, maximum, sentinel):
            return len(counts.location) + i
    return NO_VIOLATION


@kernel
def _has_invalid_index(address: int, n_bytes: int, width: int, maximum: int, sentinel: int) -> bool:
    """Return whether an item of `width` bits is neither `sentinel` nor from 0 to `maximum`."""
    words, tail = view_words_at(address, n_bytes // WORD_BYTES), read_partial_word(address, n_bytes)
    item_mask, has_invalid = -1 if width == 64 else (1 << width) - 1, False
    for shift in range(0, 64, width):
        has_invalid |= _is_invalid_index(tail >> shift & item_mask, maximum, sentinel)
        for i in range(len(words)):
            has_invalid |= _is_invalid_index(words[i] >> shift & item_mask, maximum, sentinel)
    return has_invalid


@kernel(inline=True)
def _is_invalid_index(item: int, maximum: int, sentinel: int) -> bool:
    return ((item < 0) | (item > maximum)) & (item != sentinel)


@kernel
def _fill_words(words: Array, fill: int) -> None:
    for i in range(len(words)):
        words[i] = fill


@kernel
def _round_up_to_cache_line(n_bytes: int) -> int:
    return (n_bytes + CACHE_LINE_BYTES - 1) // CACHE_LINE_BYTES * CACHE_LINE_BYTES
