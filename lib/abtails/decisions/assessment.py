"""Everything that a history says about one candidate proxy."""

from dataclasses import dataclass

import numpy as np

from abtails.arrays import Estimate, Floats
from abtails.decisions.backtest import Backtest, backtest
from abtails.decisions.verdicts import ProxyVerdict, judge_proxy, proxy_helps
from abtails.lanes import COARSE
from abtails.papers.noise import Paired
from abtails.papers.proxy import ProxyFit, ProxyPriors, fit_history, fit_importance, shared_control_inflation
from abtails.papers.shrinkage import Form
from abtails.papers.tails import TailFit


@dataclass(frozen=True)
class Assessment:
    """A proxy's fit, its checks and the verdict.

    Attributes:
        fit: The joint model; None if the noise correlation is unknown. Read `fit.sound` before using it.
        across: The true correlation under each plausible noise correlation; None where that fit failed.
        backtest: The held-out replay, with the posterior rules seeing the proxy only if it `helps`.
        helps: Whether advice may rest on the joint model.
    """

    paired: Paired
    priors: ProxyPriors
    fit: ProxyFit | None
    across: dict[float, Estimate | None]
    backtest: Backtest | None
    helps: bool
    verdict: ProxyVerdict

    @property
    def answer(self) -> ProxyFit | None:
        return self.fit if self.fit and self.fit.sound else None

    @property
    def benefit(self) -> Estimate | None:
        return self.backtest.proxy_benefit if self.backtest else None


def assess_proxy(
    paired: Paired,
    priors: ProxyPriors,
    tails: tuple[TailFit, TailFit],
    form: Form | None,
    *,
    engine: str,
    noise_range: list[float],
    rng: np.random.Generator,
) -> Assessment:
    """Fit and judge a proxy, given both metrics' own tail fits and the form of the goal's own prior, if any."""
    direction = -1.0 if observed_correlation(paired).mean < 0 else 1.0
    across = {r: _true_corr(paired, r, priors, rng) for r in sorted(direction * r + 0.0 for r in noise_range)}
    fit, replay, plausible = None, None, list(across.values())
    if paired.typical:
        fit = fit_history(paired.pairs, priors, rng, engine=engine)
        plausible = [fit.estimate("true_corr") if fit.sound else None]
        if paired.source == "aa":
            plausible += [_true_corr(paired, r, priors, rng) for r in (paired.typical.lower, paired.typical.upper)]
        if fit.sound and form:
            replay = backtest(paired, form, priors, rng)
    benefit = replay.proxy_benefit if replay else None
    helps = bool(fit and fit.sound and proxy_helps(*tails, benefit))
    verdict = judge_proxy([each or Estimate(0.0, -1.0, 1.0) for each in plausible], *tails, benefit)
    return Assessment(paired, priors, fit, across, replay and replay.seeing_proxy(helps), helps, verdict)


def observed_correlation(paired: Paired) -> Estimate:
    """Pearson's correlation of the estimates, with a jackknife interval that leaves out whole experiments."""
    pairs = paired.pairs.complete
    x, y = ((v - v.mean()) / (v.std() or 1.0) for v in (pairs.proxy, pairs.goal))
    sums = np.array([np.bincount(pairs.cluster, v) for v in (np.ones(x.size), x, y, x * x, y * y, x * y)])
    sums = sums[:, sums[0] > 0]

    def fisher_z(totals: Floats) -> Floats:
        n, sx, sy, sxx, syy, sxy = totals
        spread = np.sqrt(np.maximum((n * sxx - sx**2) * (n * syy - sy**2), 1e-300))
        return np.asarray(np.arctanh(np.clip((n * sxy - sx * sy) / spread, -0.999999, 0.999999)))

    total = sums.sum(axis=1, keepdims=True)
    z = Estimate.from_error(fisher_z(total)[0], np.sqrt(sums.shape[1] - 1) * fisher_z(total - sums).std())
    return Estimate(*map(float, np.tanh([z.mean, z.lower, z.upper])))


def chance_of_best(fits: dict[str, ProxyFit], rng: np.random.Generator) -> dict[str, float]:
    """For each candidate, the chance that its true correlation is the highest, taking the fits as independent."""
    draws = np.array([rng.permutation(fit.equal_draws(4000)[:, 2]) for fit in fits.values()])
    return dict(zip(fits, np.bincount(draws.argmax(axis=0), minlength=len(fits)) / 4000, strict=True))


def _true_corr(paired: Paired, noise_corr: float, priors: ProxyPriors, rng: np.random.Generator) -> Estimate | None:
    pairs = paired.assuming(noise_corr)
    draws = 2048 if len(pairs) < 2000 else 512
    fit = fit_importance(
        pairs, priors, rng, draws=draws, inflation=shared_control_inflation(pairs, priors), depth=COARSE
    )
    return fit.estimate("true_corr") if fit.sound else None
