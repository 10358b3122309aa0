"""Building blocks of the compiled likelihoods.

The kernels work on `LANES` integrals at once, with the lanes in the innermost loop, so that the compiler
turns each step into vector instructions. A call to the C library's `exp`, `log` or `erfc` would prevent
that, so each has a stand-in here.
"""

import math
import zlib
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.extending import intrinsic, register_jitable
from scipy import special

LANES = 64
LOG_ROOT_2PI = 0.5 * math.log(2 * math.pi)
# A grid's depth sets its error, which is near exp(−depth). The coarse one has a third of the nodes.
FINE, COARSE = 19.0, 9.0

_Function = TypeVar("_Function", bound=Callable[..., Any])
_OPTIONS = {"nogil": True, "error_model": "numpy", "fastmath": {"contract"}}


def kernel(function: _Function) -> _Function:
    return _compiled(function)


def jitable(function: _Function) -> _Function:
    """Compiled only as part of a kernel, which is much quicker to build than a kernel of its own."""
    return cast(_Function, register_jitable(**_OPTIONS)(function))


def inlined(function: _Function) -> _Function:
    return _compiled(function, forceinline=True)


def _compiled(function: _Function, **options: bool) -> _Function:
    # Numba's cache watches only a function's own file, and is named after the function. With a digest in the
    # name, code that inlined an older version of another file is never loaded.
    function.__qualname__ += f"_{_digest(Path(function.__code__.co_filename).parent):08x}"
    try:
        return cast(_Function, numba.njit(cache=True, **_OPTIONS, **options)(function))
    except RuntimeError:  # No folder takes the cache, so each process compiles for itself.
        return cast(_Function, numba.njit(**_OPTIONS, **options)(function))


@cache
def _digest(folder: Path) -> int:
    """Of this file, and of those in `folder` that define compiled code."""
    sources = [path.read_bytes() for path in (Path(__file__), *sorted(folder.glob("*.py")))]
    return zlib.crc32(b"".join(source for source in sources if b"@kernel" in source or b"@jitable" in source))


def in_chunks(work: Callable[[slice], object], total: int, size: int) -> None:
    """Run `work` on slices of `range(total)`, in threads. The slices do not depend on the number of cores."""
    if total <= size:
        work(slice(0, total))
        return
    with ThreadPoolExecutor(numba.config.NUMBA_NUM_THREADS) as pool:
        list(pool.map(work, (slice(start, start + size) for start in range(0, total, size))))


def _power_of_two_signature(_context: Any, _rounded: Any) -> Any:
    """2**k, given the float 1.5 * 2**52 + k, whose low bits hold k."""

    def emit(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        integer = context.get_value_type(numba.int64)
        exponent = builder.add(builder.bitcast(arguments[0], integer), integer(1023))
        return builder.bitcast(builder.shl(exponent, integer(52)), context.get_value_type(numba.float64))

    return numba.float64(numba.float64), emit


def _bits_signature(_context: Any, _value: Any) -> Any:
    def emit(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return builder.bitcast(arguments[0], context.get_value_type(numba.int64))

    return numba.int64(numba.float64), emit


_power_of_two, _bits = intrinsic(_power_of_two_signature), intrinsic(_bits_signature)
_ROUNDER = 1.5 * 2.0**52
_EXP = np.array([1 / math.factorial(k) for k in range(10, -1, -1)])


@inlined
def exp(x: float) -> float:
    """e**x to 12 digits, for x up to 700. It stops falling at e**-300, short of the slow subnormal range."""
    x = x if x > -300.0 else -300.0
    rounded = x * (1 / math.log(2)) + _ROUNDER
    rest = x - (rounded - _ROUNDER) * math.log(2)
    # Two short chains of multiplications run side by side, where one long one would wait on itself.
    square, even, odd = rest * rest, _EXP[0], 0.0
    for k in range(5):
        odd, even = odd * square + _EXP[2 * k + 1], even * square + _EXP[2 * k + 2]
    return (even + odd * rest) * _power_of_two(rounded)  # type: ignore[no-any-return]


@inlined
def rough_log(x: float) -> float:
    """log x, too high by at most 0.06, read off the bits of the float. Enough to size a grid."""
    return (_bits(x) * 2.0**-52 - 1023) * math.log(2) + 0.06  # type: ignore[no-any-return]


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


@inlined
def log_gamma_constant(shape: float) -> float:
    """The density of x = log λ, for λ ~ Gamma(shape, rate shape), is exp(this + shape·(x − λ))."""
    return shape * math.log(shape) - math.lgamma(shape)


@inlined
def grid_top(shape: float, depth: float) -> float:
    """The largest log λ that matters."""
    fall = (depth + 2.0) / shape
    return math.log(1.0 + fall + math.sqrt(2.0 * fall))


@inlined
def grid_step(shape: float, depth: float) -> float:
    """The trapezoid rule's step in log λ."""
    return 1.0 / math.sqrt(depth * (0.0605 * shape + 0.0139 * depth))


@inlined
def grid_bottom(shape: float, surprise: float, reach: float, depth: float) -> float:
    """The smallest log λ that matters: the nearer of two points, past each of which nothing is left.

    Past the first, λ's own distribution has too little mass to make up for `surprise`, the negative log
    likelihood at λ = 1. Past the second, the prior's variance is far beyond `reach`, the squared residual
    plus the noise variance in units of the scale, and the likelihood is falling too.
    """
    by_mass = (depth + surprise) / shape
    by_reach = depth / (shape + 0.5)
    return -min(
        by_mass + min(1.0, math.sqrt(2.0 * by_mass)),
        by_reach + min(1.0, math.sqrt(2.0 * by_reach)) + rough_log(1.0 + reach / (2.0 * shape)),
    )
