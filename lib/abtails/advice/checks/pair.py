"""What the model of Gazvoda and Katsimerou says about one proxy, by either engine."""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from abtails.arrays import Estimate, Floats
from abtails.data.pairing import Matching, Source
from abtails.errors import InputError, ReportError, Withheld
from abtails.estimators.display import Displayed
from abtails.estimators.proxy.importance import (
    MIN_EXPERIMENTS,
    Hyperpriors,
    ProxyFit,
    fit_importance,
    shared_control_inflation,
)
from abtails.estimators.proxy.marginal2d import PARAMETERS
from abtails.estimators.proxy.pairs import Pairs
from abtails.estimators.quadrature import COARSE
from abtails.estimators.tails.description import MetricRows
from abtails.estimators.tails.fit import TailFit
from abtails.parameters.model import Parameters

ProxyVerdict = Literal["tracks", "weak", "unrelated", "opposes", "tails_differ", "no_variation", "cannot_tell"]
# A proxy whose true effects correlate with the goal's by less than this explains under a quarter of them.
STRONG = 0.5
_KEPT_DRAWS = 4000
_COMPARED = 200


@dataclass(frozen=True)
class Agreement:
    """The largest disagreements between importance sampling and the paper's latent model, on any goal effect.

    Attributes:
        prob_positive_gap: In the chance that it is positive.
        mean_gap: In its mean, in posterior standard deviations.
        ess, rhat, divergences, draws: The latent model's diagnostics.
    """

    prob_positive_gap: float
    mean_gap: float
    ess: float
    rhat: float
    divergences: float
    draws: float

    @property
    def close(self) -> bool:
        return self.prob_positive_gap <= 0.02 and self.mean_gap <= 0.05


@dataclass(frozen=True, repr=False)
class Assessment(Displayed):
    """The joint fit of a proxy and the goal, its checks and the verdict.

    Attributes:
        pairs: The comparisons that were fitted, of which `observed` is the correlation.
        noise: The typical correlation of their noise, and its `source`; None if it was not measured.
        fit: The joint model; None if the noise correlation is unknown.
        parameters: Its estimate of each of `PARAMETERS`; empty unless there is a fit that passed its diagnostics.
        across: The true correlation under each plausible noise correlation; None where that fit failed.
        agreement: How far the paper's latent model agrees with the fit, if that was asked.
    """

    proxy: str
    goal: str
    verdict: ProxyVerdict
    pairs: Pairs
    observed: Estimate
    noise: Estimate | None
    source: Source | None
    priors: Hyperpriors
    fit: ProxyFit | None
    parameters: dict[str, Estimate]
    across: dict[float, Estimate | None]
    agreement: Agreement | None = None

    @property
    def answer(self) -> ProxyFit | None:
        """The fit, if it passed its diagnostics and one tail index suits both metrics."""
        return self.fit if self.parameters and self.verdict != "tails_differ" else None

    @property
    def true_corr(self) -> Estimate | None:
        return self.parameters["true_corr"] if self.answer else None


def assess_proxy(
    matching: Matching,
    metrics: Mapping[str, MetricRows],
    tails: Mapping[str, TailFit],
    params: Parameters,
    stream: Callable[..., np.random.Generator],
) -> Assessment | Withheld:
    """Fit and judge a proxy. The verdict must hold for every noise correlation and error size that is plausible.

    Args:
        matching: The two metrics side by side.
        metrics: The proxy's rows and then the goal's, by name.
        tails: Each metric's own tail fit.
        params: The report's parameters.
        stream: Gives the random numbers for a purpose.
    """
    if matching.experiments < MIN_EXPERIMENTS:
        return Withheld(
            f"This history cannot tell: the fit needs {MIN_EXPERIMENTS} experiments with results on both "
            f"the proxy and the goal, and it has {matching.experiments}.",
            "",
        )
    proxy, goal = metrics
    pairs, noise, rng = matching.pairs, matching.typical, stream("proxy", proxy)
    priors = Hyperpriors.for_pairs(pairs, **dict(params.priors))
    observed = observed_correlation(pairs.complete)

    def true_corr(supposed: Pairs) -> Estimate | None:
        draws = 1024 if len(supposed) < 2000 else 512
        inflation = shared_control_inflation(supposed, priors)
        rough = fit_importance(supposed, priors, rng, draws=draws, inflation=inflation, depth=COARSE)
        return rough.estimate("true_corr") if rough.sound else None

    direction = -1.0 if observed.mean < 0 else 1.0
    noise_range = sorted({direction * corr + 0.0 for corr in params.noise_range})  # Adding 0 turns −0 into 0.
    across = {corr: true_corr(pairs.assuming(corr)) for corr in noise_range}
    if noise:
        fit = fit_history(pairs, priors, rng, engine=params.engine)
        parameters = {name: fit.estimate(name) for name in PARAMETERS if fit.sound}
        kept = replace(fit.thinned(_KEPT_DRAWS), trace=None)
        plausible, extremes = [parameters.get("true_corr")], [pairs]
        if matching.source == "aa":
            plausible += [true_corr(pairs.assuming(corr)) for corr in (noise.lower, noise.upper)]
    else:
        kept, parameters = None, {}
        plausible, extremes = list(across.values()), [pairs.assuming(noise_range[end]) for end in (0, -1)]
    stretches = [max((1.0, *each.stretches)) for each in metrics.values()]
    if max(stretches) > 1:
        plausible += [true_corr(each.with_errors_times(*stretches)) for each in extremes]

    unknown = Estimate(0.0, -1.0, 1.0)
    verdict = judge_proxy([each or unknown for each in plausible], tails[proxy], tails[goal])
    agreement = compare_engines(pairs, priors, stream("engines")) if params.compare_engines and parameters else None
    return Assessment(
        proxy, goal, verdict, pairs, observed, noise, matching.source, priors, kept, parameters, across, agreement
    )


def fit_or_raise(matching: Matching, params: Parameters) -> ProxyFit:
    """The joint fit alone, for a caller that wants an error where a report would withhold its answer."""
    if matching.experiments < MIN_EXPERIMENTS:
        raise InputError(f"{matching.experiments} experiments have both metrics; the fit needs {MIN_EXPERIMENTS}.")
    if matching.source is None:
        raise InputError("The fit needs the noise correlation: give `noise_correlation`, or a column `noise_corr`.")
    priors = Hyperpriors.for_pairs(matching.pairs, **dict(params.priors))
    fit = fit_history(matching.pairs, priors, np.random.default_rng(params.seed), engine=params.engine)
    if not fit.sound:
        raise ReportError(f"The fit failed its diagnostics: {fit.diagnostics}.")
    return fit


def compare_engines(pairs: Pairs, priors: Hyperpriors, rng: np.random.Generator, *, draws: int = 5000) -> Agreement:
    """Fit the first 200 complete pairs both ways."""
    from abtails.estimators.proxy.in_pymc import compare_with_latent

    pairs = pairs.complete[:_COMPARED]
    ours = fit_importance(pairs, priors, rng, draws=16384)
    return Agreement(**compare_with_latent(ours, pairs, priors, rng, draws=draws))


def fit_history(pairs: Pairs, priors: Hyperpriors, rng: np.random.Generator, *, engine: str) -> ProxyFit:
    """The fit that a report states. PyMC takes over if importance sampling fails its checks."""
    inflation = shared_control_inflation(pairs, priors)
    if engine == "importance":
        draws = int(np.clip(2 ** round(math.log2(8e6 / len(pairs))), 512, 16384))
        fit = fit_importance(pairs, priors, rng, draws=draws, inflation=inflation)
        if fit.sound:
            return fit
    from abtails.estimators.proxy.in_pymc import fit_nuts

    return replace(fit_nuts(pairs, priors, rng, inflation=inflation), design_effect=inflation)


def judge_proxy(correlations: Iterable[Estimate], proxy: TailFit, goal: TailFit) -> ProxyVerdict:
    """What holds for every one of `correlations`: the true correlation under each plausible assumption."""
    if "no_signal" in (proxy.status, goal.status):
        return "no_variation"
    (proxy_low, proxy_high), (goal_low, goal_high) = proxy.alpha_interval, goal.alpha_interval
    if proxy_high < goal_low or goal_high < proxy_low:
        return "tails_differ"
    mean, lower, upper = np.array([(e.mean, e.lower, e.upper) for e in correlations]).T
    if upper.max() < 0:
        return "opposes"
    if lower.min() <= 0:
        return "unrelated" if upper.max() < STRONG else "cannot_tell"
    if mean.min() >= STRONG:
        return "tracks"
    return "weak" if mean.max() < STRONG else "cannot_tell"


def observed_correlation(pairs: Pairs) -> Estimate:
    """Pearson's correlation of complete pairs, with a jackknife interval that leaves out whole experiments."""
    x, y = ((v - v.mean()) / (v.std() or 1.0) for v in (pairs.proxy, pairs.goal))
    sums = np.array([np.bincount(pairs.cluster, v) for v in (np.ones(x.size), x, y, x * x, y * y, x * y)])
    sums = sums[:, sums[0] > 0]

    def fisher_z(totals: Floats) -> Floats:
        n, sx, sy, sxx, syy, sxy = totals
        spread = np.sqrt(np.maximum((n * sxx - sx**2) * (n * syy - sy**2), 1e-300))
        return np.asarray(np.arctanh(np.clip((n * sxy - sx * sy) / spread, -0.999999, 0.999999)))

    total = sums.sum(axis=1, keepdims=True)
    jackknife_error = np.sqrt(sums.shape[1] - 1) * fisher_z(total - sums).std()
    z = Estimate.from_error(fisher_z(total)[0], jackknife_error)
    return Estimate(*map(float, np.tanh([z.mean, z.lower, z.upper])))
