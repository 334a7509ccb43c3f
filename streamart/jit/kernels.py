"""The decorator that lets compiled code call a function."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, overload

from numba import extending, literal_unroll, types
from numba.core import errors
from numba.core.typing import templates

from streamart.jit.pipeline import compile_kernel

KERNELS: dict[Callable[..., Any], dict[str, Any]] = {}
"""The compiler options of each kernel."""

unroll: Callable[[tuple[Any, ...]], tuple[Any, ...]] = literal_unroll
"""The wrapper with which a kernel can iterate over a tuple of states of different classes."""


@overload
def kernel[F: Callable[..., Any]](function: F, /) -> F: ...
@overload
def kernel[F: Callable[..., Any]](
    *, fastmath: bool = False, inline: bool = False, returns_array: bool = False
) -> Callable[[F], F]: ...
def kernel(function: Any = None, /, **options: bool) -> Any:
    """Make a function or a `State` method callable from compiled code. Python runs it uncompiled.

    A method call is resolved at compile time, to the override of the state's class.
    `fastmath` allows sums to be reordered, and preserves the semantics of NaN and infinity.
    `inline` forces inlining, for calls in an innermost loop.
    `returns_array` enables numba's runtime, without which numba rejects an array result.
    """
    if function is None:
        return functools.partial(_register_kernel, **options)
    return _register_kernel(function, **options)


def _register_kernel(
    function: Any, fastmath: bool = False, inline: bool = False, returns_array: bool = False
) -> Any:
    """Define the typing and the lowering of a call to `function`, and return it.

    numba's `register_jitable` would emit machine code for it, once for each caller's options.
    """
    fastmath_flags = {"nsz", "arcp", "contract", "reassoc"} if fastmath else False
    KERNELS[function] = {"fastmath": fastmath_flags, "forceinline": inline, "_nrt": returns_array}

    class Template(templates.AbstractTemplate):  # type: ignore[misc]
        key = function

        def generic(self, args: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
            python_signature = _get_signature(function)
            try:
                bound = python_signature.bind(*args, **keywords).arguments
            except TypeError as error:
                raise errors.TypingError(f"{function.__qualname__}: {error}") from None
            argument_types = tuple(
                types.unliteral(bound[name]) if name in bound else types.Omitted(parameter.default)
                for name, parameter in python_signature.parameters.items()
            )
            return _compile_once(function, argument_types).signature.replace(pysig=python_signature)

    def lower_call(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        result = _compile_once(function, signature.args)
        context.add_linking_libs([result.library])
        return context.call_internal(builder, result.fndesc, signature, args)

    templates.infer_global(function, types.Function(Template))
    extending.lower_builtin(function, types.VarArg(types.Any))(lower_call)
    return function


_get_signature = functools.cache(inspect.signature)


@functools.cache
def _compile_once(function: Callable[..., Any], argument_types: tuple[Any, ...]) -> Any:
    return compile_kernel(function, argument_types, KERNELS[function])
