"""The decorators that compile a function with numba, on its first call.

Full `fastmath` stays off, since it lets NaN checks vanish. A compiled function may call those of
its own folder and of `numerics`, and no others: cache.py says why.
"""

import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba

from densio.numerics import cache

Function = TypeVar("Function", bound=Callable[..., Any])


def jit(function: Function) -> Function:
    """Arithmetic runs in the order written, so results repeat to the bit."""
    return _compile(function)


def jit_inline(function: Function) -> Function:
    """Like `jit`, for a small step of a hot loop: it is inlined into its callers."""
    return _compile(function, forceinline=True)


def jit_simd(function: Function) -> Function:
    """Like `jit`, but sums may be reordered for SIMD, so the last bits vary by processor."""
    return _compile(function, fastmath={"reassoc", "contract"})


def _compile(function: Function, **options: object) -> Function:
    # Left unset, `fastmath` would be inherited from whichever caller happened to compile first.
    options = {"error_model": "numpy", "fastmath": False} | options
    with cache.directory_for(Path(inspect.getfile(function)).parent) as is_writable:
        return cast(Function, numba.njit(cache=is_writable, **options)(function))
