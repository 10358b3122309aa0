"""Compiling with Numba, running in threads, and the special functions that compiled code needs."""

import logging
import math
import zlib
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core import event
from numba.extending import register_jitable
from scipy import special

LOG_ROOT_2PI = 0.5 * math.log(2 * math.pi)

_Function = TypeVar("_Function", bound=Callable[..., Any])
_OPTIONS = {"nogil": True, "error_model": "numpy", "fastmath": {"contract"}, "no_cfunc_wrapper": True}


COMPILING = logging.getLogger("abtails.compiling")
"""Says once in a process that it is compiling."""


class _Notice(event.Listener):  # type: ignore[misc]
    given = False

    def on_start(self, started: Any) -> None:
        if not self.given and str(started.data["dispatcher"].py_func.__module__).startswith("abtails."):
            self.given = True
            COMPILING.warning("abtails is compiling its estimators. Later runs will be quicker.")

    def on_end(self, _: Any) -> None:
        pass


event.register("numba:compile", _Notice())


def kernel(function: _Function, **options: bool) -> _Function:
    """An inner loop that Python calls.

    Numba optimises a function again inside every compiled function that calls it. So kernels call only small helpers,
    and Python strings them together. They use plain loops, since each array expression takes long to compile.
    """
    # Numba's cache watches only a function's own file, and is named after the function. With a digest in the
    # name, code that inlined an older version of another file is never loaded.
    function.__qualname__ += f"_{_digest(Path(function.__code__.co_filename).parent):08x}"
    try:
        return cast(_Function, numba.njit(cache=True, **_OPTIONS | options)(function))
    except RuntimeError:  # No folder takes the cache, so each process compiles for itself.
        return cast(_Function, numba.njit(**_OPTIONS | options)(function))


def brief(function: _Function) -> _Function:
    """A kernel that is over so soon that handing Python to another thread would take longer."""
    return kernel(function, nogil=False)


def jitable(function: _Function) -> _Function:
    """Compiled only as part of a kernel, which is much quicker to build than a kernel of its own."""
    return cast(_Function, register_jitable(**_OPTIONS)(function))


def inlined(function: _Function) -> _Function:
    return cast(_Function, register_jitable(**_OPTIONS, forceinline=True)(function))


def summing(function: _Function) -> _Function:
    """A `jitable` whose sums may be taken in any order, so that they can use vector instructions."""
    return cast(_Function, register_jitable(**_OPTIONS | {"fastmath": {"contract", "reassoc"}})(function))


@cache
def _digest(folder: Path) -> int:
    """Of all that a kernel in `folder` may use: the modules beside it, and those beside this one."""
    paths = sorted({*folder.glob("*.py"), *Path(__file__).parent.glob("*.py")})
    return zlib.crc32(b"".join(path.read_bytes() for path in paths))


def in_chunks(work: Callable[[slice], object], total: int, size: int) -> None:
    """Run `work` on slices of `range(total)`, in threads. The slices do not depend on the number of cores."""
    if total <= size:
        work(slice(0, total))
        return
    with ThreadPoolExecutor(numba.config.NUMBA_NUM_THREADS) as pool:
        list(pool.map(work, (slice(start, start + size) for start in range(0, total, size))))


_EXP_SERIES = np.array([1 / math.factorial(k) for k in range(10, -1, -1)])


@inlined
def exp(x: float) -> float:
    """e**x to 12 digits, for x up to 700. It stops falling at e**-300, short of the slow subnormal range.

    A loop that calls `math.exp` cannot be vectorised, which makes the papers' fits over twice as slow.
    """
    x = x if x > -300.0 else -300.0
    doublings = np.rint(x * (1 / math.log(2)))
    rest = x - doublings * math.log(2)
    series = 0.0
    for k in range(_EXP_SERIES.size):
        series = series * rest + _EXP_SERIES[k]
    exponent_bits = np.int64(np.int32(doublings) + 1023) << 52
    return float(series * np.int64(exponent_bits).view(np.float64))


def _tail_polynomial(degree: int) -> Any:
    def target(u: Any) -> Any:
        t = (u + 1) / 2
        return special.erfcx(4 * (1 / t - 1) / math.sqrt(2)) / (2 * t)

    return np.polynomial.chebyshev.cheb2poly(np.polynomial.chebyshev.chebinterpolate(target, degree))[::-1]


_TAIL = _tail_polynomial(15).copy()


@inlined
def scaled_tail(x: float) -> float:
    """Φ(−x)·exp(x²/2) for x ≥ 0, to 10 digits."""
    t = 4.0 / (4.0 + x)
    u = 2.0 * t - 1.0
    total = 0.0
    for k in range(16):
        total = total * u + _TAIL[k]
    return total * t


@inlined
def normal_cdf(z: float) -> float:
    tail = scaled_tail(abs(z)) * exp(-0.5 * z * z)
    return tail if z < 0 else 1.0 - tail
