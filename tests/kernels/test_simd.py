"""The compiled vector loads and stores, compared with their NumPy definitions."""

import os
import subprocess
import sys

import numpy as np

from streamart.jit import State, array, compile_and_bind
from streamart.kernels.simd import (
    LANES,
    add_to_adjacent,
    arange_f32,
    extract_even_lanes,
    extract_odd_lanes,
    gather,
    get_flat_view,
    load,
    load_masked,
    store,
    store_masked,
)


class Operands(State):
    table = array(np.float32, 4 * LANES)
    indexes = array(np.uint8, 4 * LANES)
    narrow = array(np.float32, 2, 5)
    results = array(np.float32, 9, LANES)


def apply_operations(operands):
    table, narrow, results = operands.table, operands.narrow, operands.results
    for quarter in range(4):
        store(results, (quarter, 0), gather(table, operands.indexes, quarter * LANES))
    store(results, (4, 0), extract_even_lanes(load(table, 0), load(table, LANES)))
    store(results, (5, 0), extract_odd_lanes(load(table, 0), load(table, LANES)))
    store_masked(narrow, (0, 0), arange_f32(0) < 3, load(table, 1))
    add_to_adjacent(narrow, (1, 2), (table[0], table[1]))
    store(results, (6, 0), load_masked(get_flat_view(narrow), 0, arange_f32(0) < 10))


def test_compiled_operations_equal_their_definitions():
    expected, actual, rng = Operands(), Operands(), np.random.default_rng(0)
    table, indexes = rng.random(64), rng.permutation(64)
    for operands in (expected, actual):
        operands.table[:], operands.indexes[:], operands.narrow[:] = table, indexes, 7
    apply_operations(expected)
    compile_and_bind(apply_operations, actual)()
    assert expected.results.tolist() == actual.results.tolist()
    assert actual.results[:4].ravel().tolist() == actual.table[indexes].tolist()
    assert (actual.narrow == 7).tolist() == [[0, 0, 0, 1, 1], [1, 1, 0, 0, 1]]


def test_operations_equal_their_definitions_on_a_generic_cpu(tmp_path):
    code = f"import {__name__} as m; m.test_compiled_operations_equal_their_definitions()"
    variables = {"NUMBA_CPU_NAME": "generic", "NUMBA_CACHE_DIR": str(tmp_path)}
    assert subprocess.call([sys.executable, "-c", code], env=os.environ | variables) == 0
