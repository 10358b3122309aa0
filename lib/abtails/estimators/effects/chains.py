"""Running the sampler's chains side by side, until their answers have settled."""

import math
from dataclasses import dataclass

import numpy as np

from abtails.arrays import Flags, Floats
from abtails.estimators.compiled import in_chunks
from abtails.estimators.effects.block import Convergence
from abtails.estimators.effects.point import Point
from abtails.estimators.effects.sampler import Chain, Evidence

_WARM_UP, _FIRST_LENGTH = 200, 300
# A chain's sweeps times the history's results may not pass this, which bounds the time that a fit takes.
_MOST_WORK = 50_000_000
# So many variants' effects are watched, and all but this share of them must meet the standard.
_WATCHED, _EXCUSED = 60, 0.1
# The excused effects' R-hat may exceed 1 by so many times as much as the others'.
_LENIENCE = 10
_DIAGNOSED = 1000


@dataclass(frozen=True)
class Effort:
    """How hard a fit tries.

    Attributes:
        draws: How many are kept from each of the `chains`.
        rhat, ess: The largest R-hat and the smallest effective sample size at which it has converged.
        most_sweeps: It gives up once each chain is this long.
    """

    chains: int
    draws: int
    rhat: float
    ess: float
    most_sweeps: int


SETTLED = Effort(chains=4, draws=200, rhat=1.01, ess=400, most_sweeps=10_000)
"""For the metrics that decisions rest on. The limits are Vehtari, Gelman, Simpson, Carpenter and Bürkner's."""
APART = Effort(chains=4, draws=100, rhat=1.1, ess=0, most_sweeps=1000)
"""For the metrics that are only shown."""
ROUGH = Effort(chains=2, draws=50, rhat=1.1, ess=0, most_sweeps=_FIRST_LENGTH)
"""For a fit that only checks another."""


class _Run:
    """One chain. Each sweep leaves some `sums` of the true effects on the first metric, and some leave a point."""

    def __init__(self, evidence: Evidence, sums: Floats, rng: np.random.Generator) -> None:
        self._chain, self._sums = Chain(evidence, rng), sums
        self._points: dict[int, Point] = {}
        self.trace: list[Floats] = []

    def advance(self, length: int, draws: int) -> None:
        while self._chain.sweeps < _WARM_UP:
            self._chain.sweep(tuning=1 / (2 + self._chain.sweeps / 18))
        stride = max(length // (2 * draws), 1)
        for sweep in range(len(self.trace), length):
            self.trace.append(self._sums @ self._chain.sweep()[0])
            if sweep % stride == 0:
                self._points[sweep] = self._chain.point

    def spread(self, draws: int) -> list[Point]:
        """So many points, evenly over the chain's length."""
        sweeps = np.array(list(self._points))
        return [self._points[at] for at in sweeps[np.searchsorted(sweeps, np.linspace(0, sweeps[-1], draws))]]


def sample(
    evidence: Evidence, launched: Flags, effort: Effort, rng: np.random.Generator
) -> tuple[list[Point], Convergence]:
    """Draws from each chain in turn. They are judged on the total effect of those `launched`, and on single effects."""
    real = np.flatnonzero(evidence.real)
    watched = real[:: math.ceil(real.size / _WATCHED)]
    sums = np.vstack([launched, watched[:, None] == np.arange(launched.size)]).astype(float)
    runs = [_Run(evidence, sums, stream) for stream in rng.spawn(effort.chains)]
    longest = min(effort.most_sweeps, _MOST_WORK // evidence.tests.z.size)
    length, retries = _FIRST_LENGTH, 0
    while True:
        in_chunks(lambda at, length=length: runs[at.start].advance(length, effort.draws), len(runs), 1)  # type: ignore[misc]
        rhat, ess = diagnose(np.array([run.trace[:: math.ceil(length / _DIAGNOSED)] for run in runs]))
        converged = rhat < effort.rhat and ess >= effort.ess
        if converged or length >= longest:
            break
        # R-hat's excess over 1 falls about as the length grows, and the effective sample size rises with it.
        shortfall = max((rhat - 1) / (effort.rhat - 1), effort.ess / ess)
        length, retries = min(int(length * np.clip(shortfall, 1.25, 3.0)), longest), retries + 1
    points = [point for turn in zip(*(run.spread(effort.draws) for run in runs), strict=True) for point in turn]
    return points, Convergence(rhat, retries, converged, ess)


def diagnose(trace: Floats) -> tuple[float, float]:
    """The R-hat and the effective sample size of draws by chain, sweep and quantity.

    Each is the worse of the first quantity's, and of what all but the `_EXCUSED` share of the others reach. R-hat is
    rank-normalised and split. It is not folded, since that would mostly compare exact zeros with tiny effects.
    """
    from arviz_stats.base import array_stats  # Slow to import, and the weekly commands never need it.

    # A quantity that never moves, such as the total of no launches, says nothing.
    moving = np.ptp(trace, axis=(0, 1)) > 0
    rhats, sizes = np.ones(moving.size), np.full(moving.size, float(trace[..., 0].size))
    if moving.any():
        with np.errstate(divide="ignore", invalid="ignore"):
            rhats[moving] = array_stats.rhat(trace[..., moving], chain_axis=0, draw_axis=1, method="z_scale")
            sizes[moving] = array_stats.ess(trace[..., moving], chain_axis=0, draw_axis=1)
    rhat = max(rhats[0], np.nanquantile(rhats[1:], 1 - _EXCUSED, method="higher"))
    rhat = max(rhat, 1 + (np.nanmax(rhats) - 1) / _LENIENCE)
    return float(rhat), float(min(sizes[0], np.nanquantile(sizes[1:], _EXCUSED, method="lower")))
