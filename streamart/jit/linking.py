"""Code libraries that optimize a kernel and emit its machine code once, in its entry point.

By default numba does both for every function, and again inside each caller, at every level of the
call tree. The method names are those of numba's `CodeLibrary`.
"""

import collections
from typing import Any

from llvmlite import binding
from numba.core import codegen


class _DeferredLibrary(codegen.JITCodeLibrary):  # type: ignore[misc]
    """A library that keeps its LLVM module unoptimized, and its callees unlinked."""

    def add_llvm_module(self, ll_module: Any) -> None:
        self._final_module.link_in(ll_module)

    def _link_callees(self, module: Any) -> None:
        """Link every library that this one reaches into `module`, each exactly once."""
        libraries = [self]
        for library in libraries:
            if isinstance(library, _DeferredLibrary):
                callees = dict.fromkeys(library._linking_libraries)
                libraries += [callee for callee in callees if callee not in libraries]
        kernels = [library for library in libraries[1:] if isinstance(library, _DeferredLibrary)]
        kernel_modules = collections.deque(library._final_module.clone() for library in kernels)
        while len(kernel_modules) > 1:  # In pairs, because each link scans its whole destination.
            destination = kernel_modules.popleft()
            destination.link_in(kernel_modules.popleft())
            kernel_modules.append(destination)
        if kernel_modules:
            module.link_in(kernel_modules[0])
        # numba's own libraries go last: LLVM drops their functions unless a caller is present.
        for library in libraries:
            if not isinstance(library, _DeferredLibrary):
                module.link_in(library._get_module_for_linking(), preserve=True)


class KernelLibrary(_DeferredLibrary):
    """The LLVM module of one kernel. It has no machine code of its own."""

    def finalize(self) -> None:
        self._finalized = True

    def _get_module_for_linking(self) -> Any:
        """Return the kernel and its callees, for a caller that plain `numba.njit` compiles."""
        module = self._final_module.clone()
        self._link_callees(module)
        _set_linkage(module, binding.Linkage.linkonce_odr, exported_names=set())
        return module


class EntryPointLibrary(_DeferredLibrary):
    """An entry point, which is linked with all its kernels and compiled to machine code."""

    def finalize(self) -> None:
        module = self._final_module
        exported_names = {f.name for f in module.functions if not f.is_declaration}
        self._link_callees(module)
        # With internal linkage LLVM would inline each kernel that has one caller, whatever its
        # size, which doubles the optimization time.
        _set_linkage(module, binding.Linkage.linkonce_odr, exported_names)
        pass_manager, pass_builder = self.codegen._module_pass_manager()
        pass_manager.run(module, pass_builder)
        # A symbol name is unique only within the process that compiled it.
        _set_linkage(module, binding.Linkage.internal, exported_names)
        module.verify()
        self._finalize_final_module()


def _set_linkage(module: Any, linkage: Any, exported_names: set[str]) -> None:
    """Set the linkage of each function that `module` defines, except `exported_names`."""
    for function in module.functions:
        if not function.is_declaration and function.name not in exported_names:
            function.linkage = linkage
