"""Scoring the release rules on simulated corpora, with the model refitted to each, as in the paper."""

from dataclasses import dataclass
from functools import partial
from itertools import pairwise, permutations

import numpy as np

from abtails.arrays import Estimate, Floats
from abtails.lanes import COARSE
from abtails.papers.pairs import Pairs
from abtails.papers.proxy import Hyperpriors, fit_importance
from abtails.papers.rules import RULES, decide
from abtails.simulate.replicates import replicate
from abtails.simulate.world import World

THRESHOLDS = (0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)
"""Bars on the posterior probability that the goal improved, for the curve of gain against risk."""
DRAWS = 256
# The larger a corpus, the less its parameters vary, and the fewer draws its posteriors need.
_POSTERIOR_LANES = 6400


@dataclass(frozen=True)
class Analyst:
    """How the posterior rules see a corpus.

    With `sequential`, the model is fitted only on experiments before the one being decided: it is refitted
    each time their number has grown by half.
    """

    priors: Hyperpriors
    sequential: bool = False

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


def run_study(
    world: World,
    analyst: Analyst,
    *,
    corpora: int,
    size: int,
    rng: np.random.Generator,
    workers: int | None = None,
) -> Study:
    """Simulate `corpora` corpora of `size` experiments, and apply every rule to each."""
    outcomes = replicate(partial(_one_corpus, world, analyst, size), corpora, rng, workers=workers)
    tallies, errors = (np.array(part) for part in zip(*outcomes, strict=True))
    return Study(size, RULES if world.has_proxy else RULES[1:], tallies, errors)


def _one_corpus(world: World, analyst: Analyst, size: int, rng: np.random.Generator) -> tuple[Floats, Floats]:
    corpus, (_, true) = world.corpus(size, rng)
    mean, positive = analyst.goal_posterior(corpus, rng)
    released = np.vstack([decide(corpus, mean, positive), positive >= np.array(THRESHOLDS)[:, None]])
    miss = np.abs(np.array([corpus.goal, mean]) - true)
    errors = np.column_stack([np.isfinite(miss).sum(axis=1), np.nansum(miss**2, axis=1), np.nansum(miss, axis=1)])
    return released @ np.column_stack([np.ones(size), true, true < 0]), errors


def _share(estimate: Estimate) -> Estimate:
    return Estimate(*map(float, np.clip([estimate.mean, estimate.lower, estimate.upper], 0.0, 1.0)))
