"""Numba's compiler, without the steps that kernels have no use for.

Most of the saving is that of `linking`. On the way to a grid's mean and variances, the wait is 20% longer without
`signatures`, 17% without `lowering`, and 6% if no pass is skipped. Without LLVM's unrolling it would be 7% shorter, but
conjugate gradients would be slower.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

from numba import types
from numba.core import compiler, utils
from numba.core.compiler_machinery import PassManager, register_pass
from numba.core.registry import cpu_target
from numba.core.typed_passes import NativeLowering
from numba.core.typing.templates import AbstractTemplate, fold_arguments, infer_global
from numba.extending import lower_builtin

from .linking import KernelLibrary, RoutineLibrary
from .lowering import Lowering
from .signatures import remembering

# These serve array expressions, reference counts, `with`, parallel loops, Numba's own inlining and its reports.
_UNNEEDED = {
    "with_lifting",
    "inline_inlinables",
    "inline_overloads",
    "nopython_rewrites",
    "ir_legalization",
    "annotate_types",
    "dump_parfor_diagnostics",
}
_FOR_INNER_FUNCTIONS = {"inline_closure_likes", "make_function_op_code_to_jit_function"}


@register_pass(mutates_CFG=True, analysis_only=False)
class _Lower(NativeLowering):
    _name = "sparsegmrf_lowering"
    lowering_class = Lowering


class Pipeline(compiler.CompilerBase):
    def define_pipelines(self) -> list[Any]:
        state = self.state
        kind = RoutineLibrary if state.flags.no_compile else KernelLibrary
        state.library = kind(state.targetctx.codegen(), state.func_id.func_qualname)
        state.library.enable_object_caching()
        state.typingctx = remembering(state.typingctx)

        has_inner = any(hasattr(constant, "co_code") for constant in state.func_id.code.co_consts)
        skipped = _UNNEEDED if has_inner else _UNNEEDED | _FOR_INNER_FUNCTIONS
        manager = PassManager("sparsegmrf")
        for step, description in compiler.DefaultPassBuilder.define_nopython_pipeline(state).passes:
            if step.name() not in skipped:
                manager.add_pass(_Lower if step is NativeLowering else step, description)
        manager.finalize()
        return [manager]


def declare_routine(function: Callable[..., Any], options: dict[str, Any]) -> None:
    """Let compiled code call this function."""

    @cache
    def compiled(arguments: tuple[Any, ...]) -> Any:
        flags = compiler.Flags()
        cpu_target.options.parse_as_flags(flags, options | {"nopython": True})
        flags.no_compile = True
        flags.no_cpython_wrapper = True
        contexts = cpu_target.typing_context, cpu_target.target_context
        return compiler.compile_extra(*contexts, function, arguments, None, flags, {}, pipeline_class=Pipeline)

    class Template(AbstractTemplate):
        key = function

        def generic(self, arguments: Any, keywords: Any) -> Any:
            parameters = utils.pysignature(function)
            folded = fold_arguments(parameters, arguments, keywords, _given, _omitted, None)
            return compiled(tuple(folded)).signature.replace(pysig=parameters)

    infer_global(function, types.Function(Template))

    @lower_builtin(function, types.VarArg(types.Any))
    def call(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        routine = compiled(signature.args)
        context.add_linking_libs(routine.library.with_callees())
        return context.call_internal(builder, routine.fndesc, signature, values)


def _given(index: int, parameter: Any, kind: Any) -> Any:
    return kind


def _omitted(index: int, parameter: Any, default: Any) -> Any:
    return types.Omitted(default)
