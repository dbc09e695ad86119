"""The numba decorators that compile this package's kernels, and their disk cache.

Fast kernels use fastmath, so their rounding may differ between processors. They serve frame
analysis and training.

- `kernel` is the default.
- `ir_inlined_kernel` is for a small function called in the inner loop of a `kernel`. numba
  inlines it before LLVM runs, so that the loop can be vectorised.

Exact kernels use strict IEEE 754 arithmetic in source order. A decoder must reproduce the
encoder's predictions bit for bit on any processor, so everything in a stream or a codec is exact.

- `exact_kernel` is the exact counterpart of `kernel`.
- `loop_kernel` is the entry point of a per-sample loop. It cannot allocate arrays: without
  numba's runtime (NRT), passing the many arrays of a state costs no reference counting.
- `inlined_kernel` is for the functions that such a loop calls. It cannot allocate either, and
  LLVM inlines it. Python cannot call it, which halves its compile time.
- `allocating_kernel` is an `inlined_kernel` that may allocate and is not forced inline, for work
  that is large or infrequent, such as refitting a model once per frame.

All compile on the first call, release the GIL, and return inf or NaN for a division by zero.
Those that Python can call are cached on disk, with the code of their callees. This module
subclasses private parts of numba, so check it before raising numba's upper version bound.
"""

import gc
import hashlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from math import prod
from pathlib import Path
from types import FunctionType, SimpleNamespace
from typing import Any

import numpy as np
from llvmlite import ir
from numba import config, njit
from numba.core.base import BaseContext
from numba.core.caching import FunctionCache
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler, CompileResult
from numba.core.dispatcher import Dispatcher
from numba.core.types.misc import unliteral
from numba.extending import is_jitted

from speechnlp.util.checks import InputError
from speechnlp.util.progress import report_once

if config.DISABLE_JIT:  # the intrinsics of jit/simd.py exist only in compiled code
    raise InputError("NUMBA_DISABLE_JIT is set, but speechnlp needs numba's compiler; unset it")

Kernel = Callable[..., Any]

# The subpackages that define kernels, or constants that a kernel reads.
_KERNEL_PACKAGES = "util", "jit", "frontend", "adaptive", "lpc", "rbf", "coding", "restoration"
_CACHE_LINE_BYTES = 64


@cache
def hash_source(subpackages: tuple[str, ...] = ("*",)) -> str:
    """Return the SHA-256 of the source and the trained weights in `subpackages` (glob patterns)."""
    root, digest = Path(__file__).parents[1], hashlib.sha256()
    patterns = (f"{name}/**/*.{suffix}" for name in subpackages for suffix in ("py", "npz"))
    for path in sorted(path for pattern in patterns for path in root.glob(pattern)):
        digest.update(path.read_bytes())
    return digest.hexdigest()


class _PackageCache(FunctionCache):
    """A disk cache that any change in `_KERNEL_PACKAGES` invalidates, and whose errors are misses.

    numba's checks only the file that defines a kernel, so it returns stale code after an edit of
    a callee in another file. It also raises if a cache file is corrupt or cannot be written.
    """

    def __init__(self, function: Kernel) -> None:
        super().__init__(function)
        self._cache_file._source_stamp = hash_source(_KERNEL_PACKAGES)

    def load_overload(self, signature: object, context: BaseContext) -> CompileResult | None:
        try:
            compiled = super().load_overload(signature, context)
        except Exception:  # a corrupt pickle can raise any exception
            compiled = None
            with suppress(OSError):
                self.flush()
        if compiled is None:
            report_once("Compiling the numba kernels; later runs load them from the cache.")
        return compiled

    def save_overload(self, signature: object, compiled: CompileResult) -> None:
        with suppress(Exception):
            super().save_overload(signature, compiled)


class _SinglePassLibrary(JITCodeLibrary):
    """The LLVM module of a `loop_kernel` and its callees, optimised in one pass.

    numba's two earlier passes serve to prune reference counting, of which this code has almost
    none, so they only add compile time.
    """

    def _optimize_functions(self, module: ir.Module) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        pass_manager, pass_builder = self._codegen._module_pass_manager()
        pass_manager.run(self._final_module, pass_builder)


class _LinkOnlyLibrary(_SinglePassLibrary):
    """The unoptimised LLVM module of a function that is only ever linked into its callers.

    numba would optimise it and generate machine code, and then repeat both in each caller.
    """

    # numba stores an environment pointer in the machine code, of which there is none.
    codegen = SimpleNamespace(set_env=lambda *_: None)

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


def _make_pipeline_class(library_class: type[JITCodeLibrary]) -> type[Compiler]:
    """Return numba's default compiler pipeline, modified to emit into a `library_class`."""

    class Pipeline(Compiler):
        def compile_extra(self, function: Kernel) -> CompileResult:
            self.state.library = library_class(self.state.targetctx.codegen(), function.__name__)
            self.state.library.enable_object_caching()
            was_gc_enabled = gc.isenabled()
            gc.disable()  # each collection would traverse the compiler's many live objects
            try:
                return super().compile_extra(function)
            finally:
                if was_gc_enabled:
                    gc.enable()

    return Pipeline


def _disable_literal_types(dispatcher: Any) -> Kernel:
    """Stop numba from compiling one specialisation of `dispatcher` per constant argument value."""
    get_template = dispatcher.get_call_template
    dispatcher.get_call_template = lambda args, kws: get_template(tuple(map(unliteral, args)), kws)
    return dispatcher


_COMMON_OPTIONS = {"error_model": "numpy", "nogil": True, "no_cfunc_wrapper": True}


def _make_decorator(**options: object) -> Callable[[Kernel], Kernel]:
    """Return `njit` with `_COMMON_OPTIONS`, `options`, and a `_PackageCache` where it applies."""

    def compile_lazily(function: Kernel) -> Kernel:
        dispatcher = njit(**_COMMON_OPTIONS | options)(function)
        if options.get("no_cpython_wrapper"):  # its code is cached as part of its callers
            return _disable_literal_types(dispatcher)
        with suppress(RuntimeError):  # neither the installation nor the home directory is writable
            dispatcher._cache = _PackageCache(function)
        return dispatcher

    return compile_lazily


# LLVM may reassociate, fuse multiply-adds and ignore the sign of zero, so that sums vectorise.
# "nnan" and "ninf" are omitted, so NaN and infinity keep their IEEE 754 semantics.
_FASTMATH_FLAGS = {"reassoc", "contract", "nsz"}
INLINED_KERNEL_OPTIONS = {
    "fastmath": False,
    "_nrt": False,
    "no_cpython_wrapper": True,
    "forceinline": True,
    "pipeline_class": _make_pipeline_class(_LinkOnlyLibrary),
    **_COMMON_OPTIONS,
}

kernel = _make_decorator(fastmath=_FASTMATH_FLAGS)
ir_inlined_kernel = _make_decorator(fastmath=_FASTMATH_FLAGS, inline="always")
exact_kernel = _make_decorator(fastmath=False, _nrt=True)
loop_kernel = _make_decorator(
    fastmath=False, _nrt=False, pipeline_class=_make_pipeline_class(_SinglePassLibrary)
)
inlined_kernel = _make_decorator(**INLINED_KERNEL_OPTIONS)
allocating_kernel = _make_decorator(**INLINED_KERNEL_OPTIONS | {"_nrt": True, "forceinline": False})


@cache
def compile_without_fastmath(fast_kernel: Dispatcher) -> Kernel:
    """Return a copy of a `kernel` as an `allocating_kernel`, so that exact code can call it.

    The kernels that it calls by a global name are replaced by their exact copies, recursively.
    """
    function = fast_kernel.py_func
    used_globals = {name: function.__globals__.get(name) for name in function.__code__.co_names}
    exact_callees = {
        name: compile_without_fastmath(value)
        for name, value in used_globals.items()
        if is_jitted(value)
    }
    exact_function = FunctionType(function.__code__, function.__globals__ | exact_callees)
    exact_function.__qualname__ = f"exact_{function.__qualname__}"
    return allocating_kernel(exact_function)


def make_aligned_zeros(*shape: int, dtype: type = np.float64) -> np.ndarray:
    """Return zeros aligned to a cache line, where vector loads and stores are fastest."""
    size = prod(shape)
    items_per_line = _CACHE_LINE_BYTES // np.dtype(dtype).itemsize
    buffer: np.ndarray = np.zeros(size + items_per_line, dtype)
    start = -(buffer.ctypes.data // buffer.itemsize) % items_per_line
    return buffer[start : start + size].reshape(shape)
