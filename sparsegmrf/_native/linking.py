"""A kernel and its routines become one LLVM module, which is optimised once and turned into machine code once.

Numba would optimise each function three times and generate its machine code, and do all that again in every caller.
"""

from typing import Any

from llvmlite import binding
from numba.core.codegen import JITCodeLibrary

# How the name of a wrapper for Python starts.
_WRAPPER = "_ZN7cpython"


class _Unoptimised(JITCodeLibrary):
    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout


class RoutineLibrary(_Unoptimised):
    """A routine's own code, as it was lowered."""

    def finalize(self) -> None:
        self._finalized = True

    def with_callees(self) -> list[Any]:
        """What a caller must link. Each caller links all of it, so the routine's own list is complete."""
        return [self, *dict.fromkeys(self._linking_libraries)]


class KernelLibrary(_Unoptimised):
    """A kernel, its wrapper for Python, and a private copy of each routine."""

    _linking_libraries: list[Any]

    def add_ir_module(self, module: Any) -> None:
        # The wrapper only unpacks the arguments, but optimising it would take a fifth of LLVM's time.
        for function in module.functions:
            if function.name.startswith(_WRAPPER):
                function.attributes.add("noinline")
                function.attributes.add("optnone")
        super().add_ir_module(module)

    def finalize(self) -> None:
        called = dict.fromkeys(self._linking_libraries)
        routines = [library for library in called if isinstance(library, RoutineLibrary)]
        for routine in routines:
            self._final_module.link_in(routine._final_module, preserve=True)
        # LLVM drops a private function once it is inlined, and otherwise the arguments that it doesn't use. Such a copy
        # must leave no symbol behind, as an internal function would, or the loader would hand it to other callers.
        for routine in routines:
            for function in routine.get_defined_functions():
                if function.linkage == binding.Linkage.external:
                    self._final_module.get_function(function.name).linkage = binding.Linkage.private
        self._linking_libraries = [library for library in called if library not in routines]
        super().finalize()

    def _optimize_final_module(self) -> None:
        made = self._codegen._module_pass_manager()
        # From Numba 0.62 on, the manager comes with a builder that it needs in order to run.
        manager, *builder = made if isinstance(made, tuple) else (made,)
        manager.run(self._final_module, *builder)
