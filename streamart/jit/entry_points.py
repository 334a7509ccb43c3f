"""Entry points: the compiled functions that Python calls."""

import contextlib
import functools
import inspect
from collections.abc import Callable, Iterator
from types import FunctionType, MethodType
from typing import Any, NamedTuple, Self

from numba.core import compiler_lock

from streamart.jit import cache
from streamart.jit.cache_key import compute_cache_key
from streamart.jit.cpython_api import IS_JIT_ENABLED, OBJECT
from streamart.jit.pipeline import compile_entry_point
from streamart.jit.state_type import get_numba_type
from streamart.jit.structs.base import Struct

_compile_listeners: list[Callable[[], None]] = []


class EntryPoint(NamedTuple):
    """A function and its argument types: state classes, `int`, `float`, `bool` or `object`."""

    function: Callable[..., Any]
    argument_types: tuple[type, ...]

    @classmethod
    def from_function(cls, function: Callable[..., Any], *state_classes: type[Struct]) -> Self:
        """Take the leading argument types from `state_classes`, and the others from annotations."""
        parameters = list(inspect.signature(function).parameters.values())[len(state_classes) :]
        return cls(function, (*state_classes, *(parameter.annotation for parameter in parameters)))

    @property
    def name(self) -> str:
        return f"{self.argument_types[0].__name__}.{self.function.__name__}"

    @property
    def cache_key(self) -> str:
        return f"{self.name}.{compute_cache_key(self.function, self.argument_types)}"

    def compile(self) -> Any:
        """Compile the function for the native target, and return numba's `CompileResult`."""
        # The key is in the symbol name, so that two versions of a function can be loaded together.
        function = FunctionType(self.function.__code__, self.function.__globals__)
        function.__qualname__ = self.cache_key
        signature = tuple(OBJECT if t is object else get_numba_type(t) for t in self.argument_types)
        return compile_entry_point(function, signature, releases_gil=OBJECT not in signature)


def compile_and_bind(function: Callable[..., Any], *states: Struct) -> Callable[..., Any]:
    """Return `function`, compiled, with its leading arguments bound to `states`.

    Its other parameters must be annotated as `int`, `float`, `bool` or `object`. The caller keeps
    the states alive. The call skips numba's dispatcher, and releases the GIL unless it takes an
    `object`.
    """
    if not IS_JIT_ENABLED:
        return functools.partial(function, *states)
    machine_code = _load_or_compile(function, *map(type, states))
    if len(states) == 1:  # A bound method is 30 ns faster, which is 1% of a row.
        return MethodType(machine_code, states[0].address)
    return functools.partial(machine_code, *[state.address for state in states])


@contextlib.contextmanager
def on_compile(listener: Callable[[], None]) -> Iterator[None]:
    """Within this context, call `listener` before this process compiles an entry point."""
    _compile_listeners.append(listener)
    try:
        yield
    finally:
        _compile_listeners.remove(listener)


# The lock covers the cache lookup, so a thread that waited for another's compile reuses it.
@functools.cache
@compiler_lock.global_compiler_lock  # type: ignore[untyped-decorator]
def _load_or_compile(function: Callable[..., Any], *state_classes: type[Struct]) -> Any:
    entry_point = EntryPoint.from_function(function, *state_classes)
    is_cacheable = all(map(_is_importable, state_classes))
    result = cache.load_machine_code(entry_point.cache_key) if is_cacheable else None
    if result is None:
        for listener in _compile_listeners:
            listener()
        result = entry_point.compile()
        if is_cacheable and not result.library.has_dynamic_globals:
            with contextlib.suppress(OSError):  # A read-only or full disk must not stop a model.
                cache.save_machine_code(entry_point.cache_key, result)
    return result.entry_point


def _is_importable(state_class: type[Struct]) -> bool:
    """Return whether another process can import the class and those of its children."""
    is_local = state_class.__module__ == "__main__" or "<locals>" in state_class.__qualname__
    return not is_local and all(_is_importable(f.struct_class) for f in state_class.child_fields)
