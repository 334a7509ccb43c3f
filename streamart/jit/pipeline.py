"""The numba compiler pipeline for kernels and entry points."""

import copy
import functools
import gc
from typing import Any

from numba.core import codegen, compiler, compiler_lock, registry, typed_passes

from streamart.jit.linking import EntryPointLibrary, KernelLibrary

# Compiled code allocates nothing, so it needs no reference counts from numba's runtime (NRT).
_BASE_OPTIONS = {"nopython": True, "error_model": "numpy", "no_cfunc_wrapper": True, "_nrt": False}

_UNUSED_PASSES = (
    typed_passes.NopythonRewrites,  # fuses array expressions, which allocate
    typed_passes.IRLegalization,  # inserts the `del` statements that release references
)

_FRAME_WORDS = 2**17  # Python rounds this up to 2 MB, half of which is left for deeper calls


class _Compiler(compiler.CompilerBase):  # type: ignore[misc]
    """numba's nopython pipeline without `_UNUSED_PASSES`."""

    def define_pipelines(self) -> list[Any]:
        pipeline = compiler.DefaultPassBuilder.define_nopython_pipeline(self.state)
        pipeline.passes = [step for step in pipeline.passes if step[0] not in _UNUSED_PASSES]
        pipeline.finalize()
        return [pipeline]


def compile_kernel(function: Any, argument_types: tuple[Any, ...], options: dict[str, Any]) -> Any:
    """Compile `function` to LLVM IR with these `numba.njit` options. Return a `CompileResult`."""
    # numba's library optimizes a kernel before inlining, so its callers cannot reorder its sums.
    library_class = codegen.JITCodeLibrary if options["fastmath"] else KernelLibrary
    return _compile_function(function, argument_types, options, library_class)


def compile_entry_point(function: Any, argument_types: tuple[Any, ...], releases_gil: bool) -> Any:
    """Compile `function` and its kernels to machine code. Return a `CompileResult`."""
    was_gc_enabled = gc.isenabled()
    try:
        gc.disable()  # The compiler allocates millions of objects and frees few.
        options = {"nogil": releases_gil}
        result = _compile_in_large_frame(function, argument_types, options, EntryPointLibrary)
    finally:
        if was_gc_enabled:
            gc.enable()
    # A kernel that calls into Python, as `print` does, reads its environment from a global.
    with compiler_lock.global_compiler_lock:
        for environment in result._find_referenced_environments():  # noqa: SLF001
            result.codegen.set_env(environment.env_name, environment)
    return result


def _compile_in_large_frame(*args: Any) -> Any:
    """Call `_compile_function` from a frame of `_FRAME_WORDS`, which gets one large stack chunk.

    Python keeps frames in small chunks, and maps or unmaps one whenever a call crosses a chunk
    boundary. The compiler recurses deeply, and would cross a million times.
    """
    return _compile_function(*args)


_compile_in_large_frame.__code__ = _compile_in_large_frame.__code__.replace(
    co_stacksize=_FRAME_WORDS
)


def _compile_function(
    function: Any, argument_types: tuple[Any, ...], options: dict[str, Any], library_class: type
) -> Any:
    target = registry.cpu_target
    flags = target.options.parse_as_flags(compiler.Flags(), _BASE_OPTIONS | options)
    flags.no_compile = flags.no_cpython_wrapper = library_class is not EntryPointLibrary
    with compiler_lock.global_compiler_lock:
        library = library_class(target.target_context.codegen(), function.__qualname__)
        library.enable_object_caching()
        return compiler.compile_extra(
            _get_typing_context(),
            target.target_context,
            function,
            argument_types,
            return_type=None,
            flags=flags,
            locals={},
            library=library,
            pipeline_class=_Compiler,
        )


@functools.cache
def _get_typing_context() -> Any:
    """Return a view of numba's typing context that memoizes the signatures of operators.

    Type inference otherwise tries all templates for each use of an operator, in each iteration.
    """
    context = copy.copy(registry.cpu_target.typing_context)
    resolve_call = registry.cpu_target.typing_context.resolve_function_type
    resolve_operator = functools.cache(lambda callee, args: resolve_call(callee, args, {}))

    def resolve_function_type(callee: Any, args: Any, keywords: dict[str, Any]) -> Any:
        function = getattr(callee, "typing_key", callee)
        if getattr(function, "__module__", None) == "_operator":
            return resolve_operator(callee, tuple(args))
        return resolve_call(callee, args, keywords)

    context.resolve_function_type = resolve_function_type
    return context
