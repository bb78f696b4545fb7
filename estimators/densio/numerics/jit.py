"""The one place that decides how numba compiles and caches.

numba notices a change to a kernel's own file, but not to a callee's in another. So each folder of
source gets a cache named by the hash of all its files, and a kernel calls only kernels of its own
folder. `fastmath` stays off: it lets NaN checks vanish.
"""

import contextlib
import functools
import gc
import hashlib
import inspect
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import platformdirs
from numba.core.registry import CPUDispatcher

Function = TypeVar("Function", bound=Callable[..., Any])


def jit(function: Function) -> Function:
    """Compile on first call. Arithmetic runs in the order written, so results repeat to the bit."""
    return _compile(function)


def jit_inline(function: Function) -> Function:
    """Like `kernel`, for a small step of a hot loop: its body is pasted into its callers."""
    return _compile(function, inline="always")


def jit_leaf(function: Function) -> Function:
    """Like `inlined`, for a step that allocates nothing: it skips reference counts on arrays."""
    return _compile(function, forceinline=True, _nrt=False)


def jit_simd(function: Function) -> Function:
    """Like `kernel`, but sums may be reordered for SIMD, so the last bits vary by processor."""
    return _compile(function, fastmath={"reassoc", "contract"})


class _ForPython(CPUDispatcher):  # type: ignore[misc]
    """What `numba.njit` returns, except that other kernels call a twin that compiles sooner."""

    @functools.cached_property
    def _numba_type_(self) -> Any:
        options = self.targetoptions | {"no_cpython_wrapper": True}
        self._twin = _ForKernels(self.py_func, targetoptions=options)  # Its type holds it weakly.
        return self._twin._numba_type_

    def compile(self, signature: Any) -> Any:
        with contextlib.ExitStack() as stack:
            if gc.isenabled():  # Collections would take a tenth of the time, and free little.
                gc.disable()
                stack.callback(gc.enable)
            return super().compile(signature)


class _ForKernels(CPUDispatcher):  # type: ignore[misc]
    """It needs no code to unbox Python's objects, and is cached only within its callers."""

    def get_call_template(self, args: Sequence[Any], kws: Any) -> Any:
        # numba would compile once more for each constant that is passed, such as a first 0.
        return super().get_call_template([numba.types.unliteral(arg) for arg in args], kws)


def _compile(function: Function, **options: object) -> Function:
    # Left unset, `fastmath` would be inherited from whichever caller happened to compile first.
    common = {"nopython": True, "error_model": "numpy", "fastmath": False, "no_cfunc_wrapper": True}
    dispatcher = _ForPython(function, targetoptions=common | options)
    chosen_by_user = numba.config.CACHE_DIR
    root = Path(chosen_by_user or platformdirs.user_cache_dir("densio"))
    numba.config.CACHE_DIR = str(root / _fingerprint(Path(inspect.getfile(function)).parent))
    with contextlib.suppress(RuntimeError):  # No folder is writable: compile in every process.
        dispatcher.enable_caching()
    numba.config.CACHE_DIR = chosen_by_user
    return cast(Function, dispatcher)


@functools.cache
def _fingerprint(folder: Path) -> str:
    sources = [Path(__file__), *sorted(folder.glob("*.py"))]
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()[:16]
