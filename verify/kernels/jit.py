"""The decorators that compile kernels with common numba options."""

import contextlib
from collections.abc import Callable
from typing import Any

import numba

# Sums may be reordered so that they vectorise, but NaN must never be assumed away.
FASTMATH = {"reassoc", "contract", "nsz"}
OPTIONS: dict[str, Any] = {
    "nogil": True,
    "fastmath": FASTMATH,
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
}


def compile_inner(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a function that only kernels call. Omitting the Python wrapper shortens compilation."""
    return numba.njit(**OPTIONS, no_cpython_wrapper=True)(function)  # type: ignore[call-overload]


def compile_kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a function that Python calls, and cache its machine code on disk."""
    compiled = numba.njit(**OPTIONS)(function)
    # If the installation and the home directory are both read-only, each run compiles again.
    with contextlib.suppress(RuntimeError):
        compiled.enable_caching()
    return compiled
