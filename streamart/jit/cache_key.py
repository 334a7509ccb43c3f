"""A hash that changes whenever an entry point's machine code for a given CPU target would.

It covers every kernel that the entry point reaches, wherever that is defined, and the constants
that each kernel reads.
"""

import functools
import hashlib
import sysconfig
from collections.abc import Callable, Iterator
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import llvmlite
import numba
import numpy as np

from streamart.jit.kernels import KERNELS
from streamart.jit.structs.base import Struct
from streamart.jit.vector_type import INSTRUCTIONS

_KEY_DIGITS = 16  # hexadecimal


@functools.cache
def compute_cache_key(function: Callable[..., Any], argument_types: tuple[type, ...]) -> str:
    """Return the hash of `function` as compiled for `argument_types`."""
    hash_inputs = [_describe_compiler(), argument_types]
    pending: list[Any] = [function, *(t for t in argument_types if issubclass(t, Struct))]
    seen = set()
    while pending:
        if (item := pending.pop()) not in seen:
            seen.add(item)
            describe = _describe_state if isinstance(item, type) else _describe_function
            hash_inputs.append(describe(item, pending))
    return hashlib.sha256(repr(hash_inputs).encode()).hexdigest()[:_KEY_DIGITS]


@functools.cache
def _describe_compiler() -> Any:
    """Return a hash of this package's source, and the toolchain's versions and settings."""
    source = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
    python_abi = sysconfig.get_config_var("EXT_SUFFIX")  # includes the version and the platform
    settings = numba.config.BOUNDSCHECK, int(numba.config.OPT)
    versions = python_abi, numba.__version__, llvmlite.__version__
    return hashlib.sha256(source).hexdigest(), versions, settings


def _describe_state(cls: type[Struct], pending: list[Any]) -> Any:
    """Return the layout and kernel names of `cls`. Add its kernels and children to `pending`."""
    members = {name: value for base in cls.__mro__[::-1] for name, value in vars(base).items()}
    methods = {n: v for n, v in members.items() if isinstance(v, FunctionType) and v in KERNELS}
    pending += [field.struct_class for field in cls.child_fields]
    pending += methods.values()
    layout = [field.get_layout() for field in cls.fields.values()]
    return cls.__module__, cls.__qualname__, layout, list(methods)


def _describe_function(function: FunctionType, pending: list[Any]) -> Any:
    """Return the bytecode and inputs of `function`. Add the functions that it uses to `pending`."""
    codes = list(_iter_code_objects(function.__code__))
    names = dict.fromkeys(name for code in codes for name in code.co_names)
    inputs = [function.__globals__[name] for name in names if name in function.__globals__]
    inputs += [cell.cell_contents for cell in function.__closure__ or ()]
    modules = [value for value in inputs if isinstance(value, ModuleType)]
    for module in modules:  # as in `helpers.scaling.twice(x)`
        members = [vars(module)[name] for name in names if name in vars(module)]
        modules += [m for m in members if isinstance(m, ModuleType) and m not in modules]
        inputs += members
    inputs += [constant for code in codes for constant in code.co_consts]
    # Only the truth of each option counts, since the repr of a set varies between processes.
    options = {name: bool(value) for name, value in KERNELS.get(function, {}).items()}
    values = [_describe_value(value, pending) for value in (*inputs, function.__defaults__)]
    return options, [(code.co_code, code.co_names) for code in codes], values


def _iter_code_objects(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _iter_code_objects(constant)


def _describe_value(value: Any, pending: list[Any]) -> Any:
    if isinstance(value, np.ndarray):
        return value.dtype.str, value.shape, hashlib.sha256(value.tobytes()).hexdigest()
    if isinstance(value, tuple):
        return [_describe_value(item, pending) for item in value]
    if isinstance(value, int | float | complex | str | bytes | np.generic):
        return value
    if numba.extending.is_jitted(value):
        value = value.py_func
    if isinstance(value, FunctionType):
        if value in INSTRUCTIONS:
            return INSTRUCTIONS[value].name
        pending.append(value)
    return getattr(value, "__qualname__", None)
