"""The decorators that compile code.

A kernel takes arrays and scalars that Python has validated and allocated, and does the loop. It
allocates nothing, so Numba's reference counting is off: that would otherwise cost an atomic
operation for each array passed to each helper.
"""

import logging
import zlib
from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar
from functools import cache
from typing import Any, cast

import numba
from numba.core import caching, event
from numba.core.registry import cpu_target

from bert_data.native.compiler import KernelCompiler, register_helper
from bert_data.version import source_hash

_COMPILED_FILES = r"^native/|kernels\.py$"

_may_compile = ContextVar("may_compile", default=True)
_log = logging.getLogger(__name__)


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a function that Python calls. It runs without the GIL and is cached on disk."""
    function.__qualname__ += f"_{_compute_cache_key()}"  # Numba names the cache files after this.
    compiled = numba.njit(
        function,
        nogil=True,
        no_cfunc_wrapper=True,
        _nrt=False,
        error_model="numpy",
        pipeline_class=KernelCompiler,
    )
    # That would search every installed package for extensions of Numba, and we use none.
    compiled._compilation_chain_init_hook = lambda: None
    try:
        compiled._cache = _TolerantCache(function)
    except RuntimeError:
        _note_once("No writable folder for compiled kernels; set NUMBA_CACHE_DIR to keep them.")
    return cast(Function, compiled)


@cache
def _compute_cache_key() -> str:
    """Hash what determines a kernel's machine code: all compiled sources, the CPU, bounds checks.

    Numba notices changes to the kernel's own file only. Its index does record the CPU, but two
    hosts that compile at the same time would both write the data file that it points to.
    """
    target = cpu_target.target_context.codegen().magic_tuple()  # triple, CPU name, CPU features
    target_hash = zlib.crc32(repr(target).encode())
    return f"{source_hash(_COMPILED_FILES)}_{target_hash:08x}_{numba.config.BOUNDSCHECK or 0}"


def inline[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a function that only kernels call."""
    register_helper(function, lambda *argument_types: function)
    return function


def implements[Function: Callable[..., Any]](
    step: Callable[..., Any], kind: type
) -> Callable[[Function], Function]:
    """Compile a function as what `step` does when its first argument is this kind of NamedTuple.

    The choice is made at compile time, so a kernel that calls `step` is compiled for each kind.
    """

    def register(function: Function) -> Function:
        _implementations(step)[kind] = function
        return function

    return register


@cache
def _implementations(step: Callable[..., Any]) -> dict[type, Callable[..., Any]]:
    by_kind: dict[type, Callable[..., Any]] = {}
    register_helper(step, lambda first, *others: by_kind[first.instance_class])
    return by_kind


class _NotCached(Exception):
    pass


def runs_without_compiling(call: Callable[[], object]) -> bool:
    """Make a call, but give it up at the first kernel that is not in the cache."""
    token = _may_compile.set(False)
    try:
        call()
    except _NotCached:
        return False
    finally:
        _may_compile.reset(token)
    return True


class _TolerantCache(caching.FunctionCache):  # type: ignore[misc]
    """Numba's cache on disk. If that is damaged or full, the cost is compiling, not the run."""

    def load_overload(self, signature: Any, context: Any) -> Any:
        compiled = self._load_if_valid(signature, context)
        if not compiled and not _may_compile.get():
            raise _NotCached
        return compiled

    def _load_if_valid(self, signature: Any, context: Any) -> Any:
        # Numba's own method first loads all that compiling needs, which takes longer than most
        # short runs do. A kernel that is compiled already needs none of it, not even the runtime.
        try:
            compiled = self._load_overload(signature, context)
        except Exception:  # Unpickling a damaged file can raise anything.
            _note_once(f"{self.cache_path}: a compiled kernel is damaged, and is made again.")
            with suppress(OSError):
                self.flush()
            return None
        # Processes that compile at once may save two signatures under one name. Numba would
        # then run the wrong one on our arrays.
        return compiled if compiled and compiled.signature.args == signature else None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        try:
            super().save_overload(signature, compiled)
        except Exception as error:
            _note_once(
                f"{self.cache_path}: cannot keep compiled kernels there "
                f"({getattr(error, 'strerror', None) or error}); free some space, or set "
                "NUMBA_CACHE_DIR to another folder."
            )


@cache
def _note_once(message: str) -> None:
    _log.info(message)


class _CompileNotice(event.Listener):  # type: ignore[misc]
    def on_start(self, compile_event: Any) -> None:
        if compile_event.data["dispatcher"].py_func.__module__.startswith("bert_data."):
            _note_once("Compiling kernels that have not run here before. They are cached.")

    def on_end(self, compile_event: Any) -> None:
        pass


event.register("numba:compile", _CompileNotice())
