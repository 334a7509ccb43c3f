"""Runs a case in a worker process with a pinned CPU target, and hashes its outputs.

A case is a picklable function without arguments that returns its outputs by name. This module must
not import NumPy or numba, which read their environment variables on import.
"""

import datetime
import hashlib
import json
import multiprocessing
import os
import platform
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from llvmlite import binding

TESTS_DIRECTORY = Path(__file__).resolve().parents[1]
DIGESTS_PATH = TESTS_DIRECTORY / "golden" / "digests.json"
DIGEST_LENGTH = 12

X86_64_V3_FEATURES = (
    "+cx16,+popcnt,+sahf,+sse3,+sse4.1,+sse4.2,+ssse3,"
    "+avx,+avx2,+bmi,+bmi2,+f16c,+fma,+lzcnt,+movbe,+xsave"
)
EQUIVALENT_CPU_NAMES = {"znver3"}
"""CPUs whose native code was verified to give the digests of x86-64-v3. They reuse their cache."""


def get_skip_reason():
    """Return why this machine cannot reproduce the digests, or None if it can."""
    if os.environ.get("NUMBA_DISABLE_JIT", "0") != "0":
        return "the golden digests require compiled kernels, but NUMBA_DISABLE_JIT is set"
    if platform.machine() != "x86_64" or platform.libc_ver()[0] != "glibc":
        return "the golden digests require x86-64 and the math functions of glibc"
    host_features = binding.get_host_cpu_features().flatten().split(",")
    if missing_features := set(X86_64_V3_FEATURES.split(",")).difference(host_features):
        return f"the golden digests require x86-64-v3; this CPU lacks {sorted(missing_features)}"
    return None


def build_environment():
    """Return the variables that select the same numeric code on every x86-64-v3 machine."""
    python_path = [str(TESTS_DIRECTORY.parent), os.environ.get("PYTHONPATH")]
    environment = {
        "NPY_DISABLE_CPU_FEATURES": "X86_V4 AVX512_ICL AVX512_SPR",
        "OPENBLAS_CORETYPE": "Haswell",
        "OPENBLAS_NUM_THREADS": "1",
        "PYTHONPATH": os.pathsep.join(filter(None, python_path)),
    }
    is_overridden = os.environ.keys() & {"NUMBA_CPU_NAME", "NUMBA_CPU_FEATURES"}
    if is_overridden or binding.get_host_cpu_name() not in EQUIVALENT_CPU_NAMES:
        environment |= {"NUMBA_CPU_NAME": "x86-64-v3", "NUMBA_CPU_FEATURES": X86_64_V3_FEATURES}
    return environment


def initialize_worker(environment):
    assert "numpy" not in sys.modules, "NumPy was imported before its environment was set"
    os.environ.update(environment)


def start_worker():
    context = multiprocessing.get_context("spawn")
    return ProcessPoolExecutor(1, context, initialize_worker, (build_environment(),))


def to_builtin(value, decimals=None):
    """Convert `value` to built-in types, and round floats to `decimals` if that is not None.

    Dict order is preserved. Tuples become lists, so that their class and field names do not count.
    """
    match value:
        case _ if hasattr(value, "tolist"):
            return to_builtin(value.tolist(), decimals)
        case dict():
            return {key: to_builtin(item, decimals) for key, item in value.items()}
        case list() | tuple():
            return [to_builtin(item, decimals) for item in value]
        case datetime.date() | datetime.time():
            return {"isoformat": value.isoformat()}
        case float() if decimals is not None:
            return round(value, decimals) + 0.0  # Adding 0.0 converts -0.0 to 0.0.
        case None | int() | float() | str() | bytes():
            return value
    raise TypeError(f"an output of type {type(value).__name__} has no stable representation")


def round_floats(value):
    """Round results of NumPy or BLAS reductions, whose last bits depend on the summation order."""
    return to_builtin(value, decimals=8)


def compute_digests(case):
    """Run `case` and hash the `repr` of each output, which preserves every bit of a float."""
    return {
        name: hashlib.sha256(repr(to_builtin(output)).encode()).hexdigest()[:DIGEST_LENGTH]
        for name, output in case().items()
    }


def read_digests():
    return json.loads(DIGESTS_PATH.read_text())
