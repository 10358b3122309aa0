"""The second paper's study of release rules: simulated corpora, with the model refitted to each."""

from collections.abc import Callable, Iterator
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, pairwise, permutations
from typing import Literal, Self, TypeVar

import numpy as np
from joblib import Parallel, delayed
from scipy import special

from abtails.arrays import Estimate, Floats
from abtails.estimators.display import Displayed
from abtails.estimators.proxy.importance import Hyperpriors, ProxyFit, fit_importance
from abtails.estimators.proxy.pairs import RULES, Pairs, correlated_normals, decide
from abtails.estimators.quadrature import COARSE
from abtails.estimators.tails.planning import largest_supported
from abtails.estimators.tails.prior import Observations, Prior, mixing_factor
from abtails.parameters.model import Parameters
from abtails.parameters.simulation import StudyWorld, tail_index

THRESHOLDS = (0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)
"""Bars on the posterior probability that the goal improved, for the curve of gain against risk."""
SIZES = (10, 20, 50, 100)
"""The sizes of corpus that the sensitivity study tries. By default, no corpus is larger."""
DRAWS = 256
# The larger a corpus, the less its parameters vary, and the fewer draws its posteriors need.
_POSTERIOR_LANES = 6400
_POOL = 2000
_BATCH = 10

WorldSource = Literal["parameters", "pair", "tails"]
_T = TypeVar("_T")


@dataclass(frozen=True)
class World:
    """Where corpora come from.

    Attributes:
        truths: Rows of the joint model's parameters, of which each corpus takes one at random; or a prior of the
            goal alone.
        tests: Each experiment takes its standard errors and noise correlation from one of these.
        cap: No true effect on the goal is larger in size.

    The other fields make the world differ from the model that the rules assume:
        noise_error: Added to the noise correlation that the rules are told.
        loss_factor: Multiplies effects below the centre.
        null_share: The share of ideas that do nothing at all.
        shift: Added to every effect, in units of its scale.
        tail_factor: Multiplies the degrees of freedom.
    """

    truths: Floats | Prior
    tests: Pairs
    cap: float = np.inf
    noise_error: float = 0.0
    loss_factor: float = 1.0
    null_share: float = 0.0
    shift: float = 0.0
    tail_factor: float = 1.0

    @classmethod
    def from_settings(cls, given: StudyWorld) -> Self:
        """One known truth, with both standard errors multiplied by a log-normal factor, as in the paper."""
        shape = [given.scale_proxy, given.scale_goal, given.true_corr, tail_index(given.nu)]
        truth = np.array([[*shape, given.location_proxy, given.location_goal]])
        number, zero = np.arange(_POOL), np.zeros(_POOL)
        factor = np.exp(given.se_spread * special.ndtri((number + 0.5) / _POOL))
        tests = Pairs(zero, zero, given.se_proxy * factor, given.se_goal * factor, zero + given.noise_corr, number)
        return cls(truth, tests)

    @classmethod
    def from_fit(cls, truths: Floats | Prior, history: Pairs, cap: float) -> Self:
        """A fit, with the history's own standard errors."""
        tests = history.without_proxy() if isinstance(truths, Prior) else history.complete
        tests = tests[~np.isnan(tests.goal)]
        return cls(truths, tests[:: 1 + len(tests) // _POOL], cap)

    @property
    def has_proxy(self) -> bool:
        return not isinstance(self.truths, Prior)

    def corpus(self, size: int, rng: np.random.Generator) -> tuple[Pairs, Floats]:
        """Experiments as the rules see them, and their true effects on the proxy and the goal."""
        truth = self.truths if isinstance(self.truths, Prior) else self.truths[rng.integers(len(self.truths))]
        tests = self.tests[rng.integers(len(self.tests), size=size)]
        true = self._effects(truth, tests.goal_se, rng)
        for _ in range(100):
            if not (over := np.abs(true[1]) > self.cap).any():
                break
            true[:, over] = self._effects(truth, tests.goal_se[over], rng)
        true[1] = true[1].clip(-self.cap, self.cap)
        corr = tests.noise_corr if self.has_proxy else np.zeros(size)
        proxy, goal = true + correlated_normals(corr, (size,), rng) * [tests.proxy_se, tests.goal_se]
        limit = np.maximum(np.abs(corr), 0.97)
        told = np.clip(corr + self.noise_error, -limit, limit)
        return replace(tests, proxy=proxy, goal=goal, noise_corr=told, cluster=np.arange(size)), true

    def _effects(self, truth: Floats | Prior, se: Floats, rng: np.random.Generator) -> Floats:
        if isinstance(truth, Prior):
            prior = replace(truth, alpha=truth.alpha * self.tail_factor)
            centre, scale = np.array([[np.nan], [prior.location]]), np.array([[np.nan], [prior.scale]])
            spread = np.array([np.zeros(se.size), prior.draw(se, rng) - prior.location])
        else:
            centre, scale = truth[4:, None], truth[:2, None]
            factor = mixing_factor(np.full(se.size, truth[3] * self.tail_factor), rng)
            spread = scale * factor * correlated_normals(truth[2], se.shape, rng)
        true = centre + self.shift * scale + np.where(spread < 0, self.loss_factor, 1.0) * spread
        return np.asarray(true * (rng.random(se.size) >= self.null_share))


def misspecified(world: World) -> dict[str, World]:
    """The same world with one of the model's assumptions broken at a time."""
    wrong_noise = {
        "noise_understated": replace(world, noise_error=-0.3),
        "noise_overstated": replace(world, noise_error=0.3),
    }
    return (wrong_noise if world.has_proxy else {}) | {
        "skewed": replace(world, loss_factor=2.0),
        "mostly_null": replace(world, null_share=0.8),
        "negative_mean": replace(world, shift=-1.0),
        "heavier_tails": replace(world, tail_factor=0.5),
    }


@dataclass(frozen=True)
class Estimator:
    """How the posterior rules see a corpus.

    With `sequential`, the model is fitted only on experiments before the one being decided: it is refitted
    each time their number has grown by half.
    """

    priors: Hyperpriors
    sequential: bool = False

    @classmethod
    def of(cls, world: World, params: Parameters) -> Self:
        """With priors that follow the units of a large corpus from `world`."""
        typical, _ = world.corpus(_POOL, np.random.default_rng(0))
        return cls(Hyperpriors.for_pairs(typical, **dict(params.priors)), params.sequential)

    def goal_posterior(self, corpus: Pairs, rng: np.random.Generator) -> Floats:
        """Each goal effect's posterior mean and chance of being positive; NaN where the fit failed its checks."""
        if not self.sequential:
            return self._decide(corpus, corpus, rng)
        ends = sorted({0, *(min(round(1.5**k), len(corpus)) for k in range(40))})
        return np.hstack([self._decide(corpus[:start], corpus[start:end], rng) for start, end in pairwise(ends)])

    def _decide(self, known: Pairs, new: Pairs, rng: np.random.Generator) -> Floats:
        fit = fit_importance(known, self.priors, rng, draws=DRAWS, depth=COARSE)
        if not fit.sound:
            return np.full((2, len(new)), np.nan)
        posterior = fit.thinned(_POSTERIOR_LANES // max(len(known), 1)).posterior(new, depth=COARSE)
        return np.array([posterior.goal_mean, posterior.goal_prob_positive])


@dataclass(frozen=True)
class RuleScore:
    """A rule's record, with Monte Carlo intervals.

    Attributes:
        release_rate: The share of experiments released.
        cte: The cumulative true effect on the goal of those released, over the whole study.
        type_s: The share of those released that harm the goal.
    """

    release_rate: Estimate
    cte: Estimate
    type_s: Estimate


@dataclass(frozen=True)
class Study:
    """The outcome of each corpus.

    Attributes:
        size: Experiments in a corpus.
        rules: Those of `RULES` that the world allows to be scored.
        tallies: By corpus, then rule or threshold: the number released, their true effect, the number harmful.
        errors: By corpus, then observed or posterior goal: the count, and the squared and absolute errors.
    """

    size: int
    rules: tuple[str, ...]
    tallies: Floats
    errors: Floats

    @property
    def corpora(self) -> int:
        return len(self.tallies)

    @property
    def experiments(self) -> int:
        return self.corpora * self.size

    @property
    def failures(self) -> int:
        """Corpora in which a fit failed its checks after retries. The posterior rules release nothing there."""
        return int((self.errors[:, 1, 0] < self.size).sum())

    @property
    def ranking(self) -> list[str]:
        return sorted(self.rules, key=lambda rule: -self.gain(rule).mean)

    def score(self, rule: str | float) -> RuleScore:
        """The record of a rule, or of one of `THRESHOLDS`."""
        released, _, harmful = self._tally(rule).T
        rate, type_s = self._per_experiment(released), Estimate.from_ratio(harmful, released)
        return RuleScore(_share(rate), self.gain(rule).times(self.experiments), _share(type_s))

    def gain(self, rule: str | float, *, over: str | None = None) -> Estimate:
        """The true effect released for the average experiment, or its paired lead over another rule."""
        return self._per_experiment(self._tally(rule)[:, 1] - (self._tally(over)[:, 1] if over else 0.0))

    def goal_error(self, estimate: str) -> dict[str, Estimate]:
        """The `mse` and `mae` of the `observed` or the `posterior` goal effect."""
        count, squared, absolute = self.errors[:, ("observed", "posterior").index(estimate)].T
        return {"mse": Estimate.from_ratio(squared, count), "mae": Estimate.from_ratio(absolute, count)}

    def reversals(self, other: "Study") -> list[tuple[str, str]]:
        """Pairs of rules of which the first clearly leads here, and the second clearly leads in `other`."""
        pairs = permutations(self.ranking, 2)
        return [(a, b) for a, b in pairs if self.gain(a, over=b).sign > 0 and other.gain(b, over=a).sign > 0]

    def _tally(self, rule: str | float) -> Floats:
        return self.tallies[:, (*RULES, *THRESHOLDS).index(rule)]

    def _per_experiment(self, totals: Floats) -> Estimate:
        return Estimate.from_ratio(totals, np.full(self.corpora, float(self.size)))


@dataclass(frozen=True, repr=False)
class RuleContest(Displayed):
    """The four release rules of Gazvoda and Katsimerou, scored on simulated experiments.

    Attributes:
        source: Whether the world came from the `parameters`, the joint fit of the `pair`, or the goal's `tails`.
        main: The study itself.
        scenarios: Its repeats, by the name of a wrong world or as `size_N` for another size of corpus.
        cap: No simulated true effect on the goal is larger in size.
        sequential: Whether each decision used only earlier experiments.
    """

    source: WorldSource
    main: Study
    scenarios: dict[str, Study]
    cap: float
    sequential: bool

    @property
    def best(self) -> str:
        return self.main.ranking[0]

    @property
    def verdict(self) -> Literal["leads", "close", "no_gain"]:
        """Whether the best rule clearly gains, and if so, whether it clearly leads the next."""
        if self.main.gain(self.best).sign <= 0:
            return "no_gain"
        return "leads" if self.main.gain(self.best, over=self.main.ranking[1]).sign > 0 else "close"

    @property
    def reversals(self) -> dict[str, list[tuple[str, str]]]:
        """For each scenario that clearly changes the ranking, the rules overtaken and those that overtake them."""
        return {name: pairs for name, other in self.scenarios.items() if (pairs := self.main.reversals(other))}


def fitted_world(goal: Observations, prior: Prior, joint: tuple[ProxyFit, Pairs] | None) -> World:
    """The world of the `joint` fit, or else of the goal's own `prior`. Effects are capped at the largest seen."""
    cap = largest_supported(goal.effect, goal.se, prior)
    if joint:
        fit, pairs = joint
        return World.from_fit(fit.equal_draws(_POOL), pairs, cap)
    unknown = np.full(len(goal), np.nan)
    return World.from_fit(prior, Pairs(unknown, goal.effect, unknown, goal.se, unknown, goal.cluster), cap)


def compare_rules(world: World, params: Parameters, experiments: int, rng: np.random.Generator) -> RuleContest:
    """The study for a history of so many `experiments`, and its repeats with one thing changed at a time.

    The repeats share their random numbers, and keep the priors of the main study.
    """
    size = params.corpus_size or min(max(experiments, 2), max(SIZES))
    run = partial(run_study, estimator=Estimator.of(world, params), workers=params.workers)
    main = run(world, corpora=params.corpora, size=size, rng=deepcopy(rng))
    cases = {name: (wrong, size) for name, wrong in misspecified(world).items()}
    cases |= {f"size_{other}": (world, other) for other in SIZES if other != size}
    seed = rng.integers(2**63)
    scenarios = {
        name: run(changed, corpora=params.sensitivity_corpora, size=its_size, rng=np.random.default_rng(seed))
        for name, (changed, its_size) in cases.items()
        if params.sensitivity_corpora
    }
    fitted: WorldSource = "pair" if world.has_proxy else "tails"
    return RuleContest("parameters" if params.world else fitted, main, scenarios, world.cap, params.sequential)


def run_study(
    world: World,
    estimator: Estimator,
    *,
    corpora: int,
    size: int,
    rng: np.random.Generator,
    workers: int | None = None,
) -> Study:
    """Simulate `corpora` corpora of `size` experiments, and apply every rule to each."""
    outcomes = replicate(partial(_one_corpus, world, estimator, size), corpora, rng, workers=workers)
    tallies, errors = map(np.array, zip(*outcomes, strict=True))
    return Study(size, RULES if world.has_proxy else RULES[1:], tallies, errors)


def replicate(
    work: Callable[[np.random.Generator], _T], count: int, rng: np.random.Generator, *, workers: int | None
) -> Iterator[_T]:
    """The results of `work` on `count` independent streams, in order, as they come.

    It runs in threads, since the likelihoods release the interpreter's lock, or on whatever backend
    `joblib.parallel_config` has chosen.
    """
    seed = int(rng.integers(2**63))
    batch = min(_BATCH, -(-count // _BATCH))
    jobs = (delayed(_run)(work, seed, range(count)[start : start + batch]) for start in range(0, count, batch))
    return chain.from_iterable(Parallel(workers or -1, prefer="threads", return_as="generator")(jobs))


def _run(work: Callable[[np.random.Generator], _T], seed: int, numbers: range) -> list[_T]:
    return [work(np.random.default_rng([seed, number])) for number in numbers]


def _one_corpus(world: World, estimator: Estimator, size: int, rng: np.random.Generator) -> tuple[Floats, Floats]:
    """This corpus's entries in `Study.tallies` and `Study.errors`."""
    corpus, (_, true) = world.corpus(size, rng)
    mean, positive = estimator.goal_posterior(corpus, rng)
    above_threshold = positive >= np.array(THRESHOLDS)[:, None]
    released = np.vstack([decide(corpus, mean, positive), above_threshold])
    tallies = released @ np.column_stack([np.ones(size), true, true < 0])
    miss = np.abs(np.array([corpus.goal, mean]) - true)
    errors = np.column_stack([np.isfinite(miss).sum(axis=1), np.nansum(miss**2, axis=1), np.nansum(miss, axis=1)])
    return tallies, errors


def _share(estimate: Estimate) -> Estimate:
    return Estimate(*map(float, np.clip([estimate.mean, estimate.lower, estimate.upper], 0.0, 1.0)))
