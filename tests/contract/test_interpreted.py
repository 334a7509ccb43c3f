"""Compiled kernels match the same code with the JIT off, where every index is bounds-checked."""

import json
import os
import subprocess
import sys

import numpy as np

import streamart
from tests.contract.streams import collect_probabilities, edit_rows, make_blobs
from tests.storage.samples import MODEL_NAMES


def compute_probabilities(name):
    """Run a model on rows with categories, missing values and enough columns for SIMD loops."""
    rows = edit_rows(
        make_blobs(70, noise=3, n_features=70),
        lambda i, x: {"town": f"t{i % 4}", f"x{i}": None if i > 40 else 0.5},
    )
    return [list(p.values()) for p in collect_probabilities(getattr(streamart, name)(), rows)]


def test_compiled_kernels_match_interpreted_kernels():
    code = f"from {__name__} import *; print(list(map(compute_probabilities, MODEL_NAMES)))"
    command, env = [sys.executable, "-W", "ignore", "-c", code], {"NUMBA_DISABLE_JIT": "1"}
    with subprocess.Popen(command, env=os.environ | env, stdout=subprocess.PIPE) as process:
        compiled = list(map(compute_probabilities, MODEL_NAMES))
        interpreted = json.loads(process.communicate()[0])
    for name, actual, expected in zip(MODEL_NAMES, compiled, interpreted, strict=True):
        np.testing.assert_allclose(
            np.concatenate(actual), np.concatenate(expected), atol=5e-3, err_msg=name
        )
