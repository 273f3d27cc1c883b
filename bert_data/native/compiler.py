"""Numba's compiler, less the work that kernels do not need, to shorten the first run's wait.

Numba optimizes every function by itself and makes machine code of it, only to inline it in its
caller and do both again. Here a helper stays unoptimized LLVM code until it is part of a kernel.
"""

from collections.abc import Callable
from functools import cache
from types import SimpleNamespace
from typing import Any

from numba import types
from numba.core import compiler, typed_passes, untyped_passes
from numba.core.codegen import JITCodeLibrary
from numba.core.registry import cpu_target
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin

Function = Callable[..., Any]

# These are for closures, `with` blocks, array expressions and literal types. Kernels have none.
_UNUSED_PASSES = {
    untyped_passes.WithLifting,
    untyped_passes.InlineClosureLikes,
    untyped_passes.MakeFunctionToJitFunction,
    untyped_passes.InlineInlinables,
    untyped_passes.DeadBranchPrune,
    untyped_passes.FindLiterallyCalls,
    untyped_passes.LiteralUnroll,
    untyped_passes.LiteralPropagationSubPipelinePass,
    typed_passes.NopythonRewrites,
}


class _KernelLibrary(JITCodeLibrary):  # type: ignore[misc]
    """A kernel's LLVM code, which is optimized once, as a whole."""

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        passes, builder = self._codegen._module_pass_manager()
        passes.run(self._final_module, builder)


class _HelperLibrary(_KernelLibrary):
    """A helper's LLVM code, which is only ever linked into kernels."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class KernelCompiler(compiler.CompilerBase):  # type: ignore[misc]
    def define_pipelines(self) -> list[Any]:
        state = self.state
        kind = _HelperLibrary if state.flags.forceinline else _KernelLibrary
        state.library = kind(state.targetctx.codegen(), state.func_id.func_qualname)
        state.library.enable_object_caching()
        return [_pipeline()]


@cache
def _pipeline() -> Any:
    defaults = SimpleNamespace(flags=compiler.Flags(), func_ir=None)
    pipeline = compiler.DefaultPassBuilder.define_nopython_pipeline(defaults)
    pipeline.passes = [each for each in pipeline.passes if each[0] not in _UNUSED_PASSES]
    return pipeline


def register_helper(name: Function, choose: Callable[..., Function]) -> None:
    """Let kernels call `name`. They get the function that `choose` gives for the argument types."""

    class Template(AbstractTemplate):  # type: ignore[misc]
        key = name

        def generic(self, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
            return _compile_helper(choose(*arguments), arguments).signature

    def emit_call(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        helper = _compile_helper(choose(*signature.args), signature.args)
        context.add_linking_libs([helper.library])
        return context.call_internal(builder, helper.fndesc, signature, values)

    infer_global(name, types.Function(Template))
    lower_builtin(name, types.VarArg(types.Any))(emit_call)


@cache
def _compile_helper(function: Function, arguments: tuple[Any, ...]) -> Any:
    flags = compiler.Flags()
    flags.nrt, flags.error_model = False, "numpy"
    flags.forceinline = flags.no_compile = True
    flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
    contexts = cpu_target.typing_context, cpu_target.target_context
    return KernelCompiler(*contexts, None, arguments, None, flags, {}).compile_extra(function)
