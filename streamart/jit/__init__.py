"""The extension of numba's compiler, and the only code that emits LLVM IR.

A `State` declares what a model learns, `kernel` marks the functions that operate on it, and
`compile_and_bind` returns an entry point that Python can call.
"""

from streamart.jit import state_type as state_type  # Importing it registers the numba type.
from streamart.jit.atomic import DeferredWrite, apply_atomically, run_to_completion
from streamart.jit.entry_points import EntryPoint, compile_and_bind, on_compile
from streamart.jit.kernels import kernel, unroll
from streamart.jit.state import SavedValue, State
from streamart.jit.structs.base import compute_next_capacity
from streamart.jit.structs.buffers import Array
from streamart.jit.structs.fields import array, child, scalar

__all__ = [
    "Array",
    "DeferredWrite",
    "EntryPoint",
    "SavedValue",
    "State",
    "apply_atomically",
    "array",
    "child",
    "compile_and_bind",
    "compute_next_capacity",
    "kernel",
    "on_compile",
    "run_to_completion",
    "scalar",
    "unroll",
]
