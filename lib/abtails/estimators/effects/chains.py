"""Running the sampler's chains side by side, until they agree."""

import numpy as np

from abtails.arrays import Floats
from abtails.estimators.compiled import in_chunks
from abtails.estimators.effects import sampler
from abtails.estimators.effects.block import Convergence
from abtails.estimators.effects.prior import Evidence, Point

CHAINS, MOST_ROUNDS, MAX_RHAT = 4, 3, 1.1
# A chain warms up for so many strides, and then draws once in each stride of a round. A stride is so many sweeps.
_WARM_UP, _ROUND, _STRIDE = 33, 50, 6
# A history with at most this many results can afford to run on until it has this many effective draws.
_SMALL, _AMPLE_ESS = 2000, 200
_WATCHED, _SIZES_FROM = 48, 6


class _Run:
    """One chain, with its draws of the parameters, and each sweep's total true effect of the best results."""

    def __init__(self, evidence: Evidence, rng: np.random.Generator) -> None:
        self._evidence, self._rng, self._chain = evidence, rng, sampler.start(evidence, rng)
        self._watched = np.argsort(-evidence.tests.z.max(axis=0), kind="stable")[:_WATCHED]
        self.points: list[Point] = []
        self.totals: list[Floats] = []

    def advance(self) -> None:
        for stride in range(0 if self.points else _WARM_UP):
            if stride == _SIZES_FROM:
                self._chain.sizes.steps[:] = 0.5
            sampler.run(self._chain, self._evidence, _STRIDE, 1 / (2 + stride / 3), self._rng)
        measured = self._evidence.tests.seen[:, self._watched]
        for _ in range(_ROUND):
            true = sampler.run(self._chain, self._evidence, _STRIDE, 0.0, self._rng)
            self.totals.extend((true[:, :, self._watched] * measured).sum(axis=2))
            self.points.append(sampler.point(self._chain, self._evidence))


def sample(evidence: Evidence, chains: int, rounds: int, rng: np.random.Generator) -> tuple[list[Point], Convergence]:
    """Draws from each chain in turn, spread over its whole length."""
    runs = [_Run(evidence, stream) for stream in rng.spawn(chains)]
    for retries in range(rounds):
        in_chunks(lambda at: runs[at.start].advance(), chains, 1)
        convergence = _diagnose(np.array([run.totals for run in runs]), retries)
        if convergence.converged and (convergence.ess > _AMPLE_ESS or evidence.tests.z.size > _SMALL):
            break
    kept = np.arange(_ROUND) * (convergence.retries + 1)
    return [run.points[at] for at in kept for run in runs], convergence


def _diagnose(totals: Floats, retries: int) -> Convergence:
    """From draws by chain, sweep and metric: the worse of the first metric's figures and the median metric's.

    Chains may split a precise metric's effects between levers in different ways, without moving the goal's.
    """
    from arviz_stats.base import array_stats  # Slow to import, and the weekly commands never need it.

    # A total that never moves, as on a metric that the best results lack, says nothing.
    moving = totals[..., totals.std(axis=1).all(axis=0)]
    if not moving.size:
        return Convergence(1.0, retries, converged=True, ess=totals[..., 0].size)
    rhats, sizes = (each(moving, chain_axis=0, draw_axis=1) for each in (array_stats.rhat, array_stats.ess))
    rhat, ess = float(max(rhats[0], np.median(rhats))), float(min(sizes[0], np.median(sizes)))
    return Convergence(rhat, retries, rhat <= MAX_RHAT, ess)
