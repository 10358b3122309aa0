"""Scoring release rules on the real history, with no model of the effects.

Draw `e` from the noise's own distribution. Then `y + √τ·e` and `y − e/√τ` are independent given the true
effect, as if the test's traffic had been split four to one. A rule decides on the first, with its prior
fitted on other experiments, and is paid in the second, which is unbiased whatever was decided.
"""

import math
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from abtails.arrays import Z95, Estimate, Floats
from abtails.decisions.impact import LAUNCH_Z, best_of_each
from abtails.decisions.rules import RULES, decide
from abtails.lanes import COARSE
from abtails.papers import marginal, marginal2d
from abtails.papers.estimates import Estimates, at_most, folds
from abtails.papers.noise import Paired
from abtails.papers.pairs import Pairs, correlated_normals
from abtails.papers.proxy import ProxyPriors, fit_importance
from abtails.papers.shrinkage import Form, best_prior
from abtails.papers.tail_checks import HELD_OUT_ROWS

TAU = 0.25
SPLITS = 200
WIDENING = math.sqrt(1 + TAU)


@dataclass(frozen=True)
class Backtest:
    """Averages over the splits, summed within each experiment: one row an experiment.

    A gain is the goal's true effect where the rule releases and 0 elsewhere, for the average comparison.
    Intervals treat the experiments as a sample of those that the team runs.
    """

    totals: pd.DataFrame
    rules: tuple[str, ...]  # those that the data allows to be scored
    use_proxy: bool  # whether the posterior rules see the proxy

    @property
    def comparisons(self) -> int:
        return int(self.totals["comparisons"].sum())

    def seeing_proxy(self, use_proxy: bool) -> "Backtest":
        return replace(self, use_proxy=use_proxy)

    def gain(self, rule: str, *, over: str | None = None) -> Estimate:
        """A rule's gain, or its paired lead over another's."""
        gain, noise = (
            self._column(what, rule) - (self._column(what, over) if over else 0.0) for what in ("gain", "noise")
        )
        # Where few results are released, their scatter can miss the noise that they are known to have.
        found = self._mean(gain)
        error = max((found.upper - found.mean) / Z95, math.sqrt(np.abs(noise).sum()) / self.comparisons)
        return Estimate.from_error(found.mean, error)

    def release_rate(self, rule: str) -> float:
        return self._mean(self._column("released", rule)).mean

    @property
    def proxy_benefit(self) -> Estimate | None:
        """How much the proxy cuts the goal estimate's squared error, in units of the goal's noise variance."""
        return self._mean(self.totals["benefit"].to_numpy()) if "benefit" in self.totals else None

    def launches(self, what: str) -> Estimate:
        """For the average significant winner: `claimed`, `shrunk`, `measured`, or `surprise`, which is
        the measured effect less the shrunk one."""
        return Estimate.from_ratio(self.totals[what].to_numpy(), self.totals["launched"].to_numpy())

    def _column(self, what: str, rule: str) -> Floats:
        return self.totals[f"{what} {rule} {'joint' if self.use_proxy else 'alone'}"].to_numpy()

    def _mean(self, totals: Floats) -> Estimate:
        return Estimate.from_ratio(totals, self.totals["comparisons"].to_numpy())


def backtest(paired: Paired, form: Form, priors: ProxyPriors | None, rng: np.random.Generator) -> Backtest:
    """Replay the comparisons that have the goal. With `priors`, also replay them under the joint model."""
    at = np.flatnonzero(~np.isnan(paired.pairs.goal))
    at = at[at_most(HELD_OUT_ROWS, paired.pairs.cluster[at], rng)]
    pairs, rows = paired.pairs[at], paired.goal_rows.iloc[at]
    pairs = pairs if paired.source else replace(pairs.without_proxy(), noise_corr=np.zeros(len(pairs)))
    # Where the arms' sizes are not known, a control is taken to be as large as each treatment.
    control_share, weight = rows["control_share"].fillna(0.5).to_numpy(), rows["weight"].to_numpy()
    parts = []
    for held in folds(pairs.cluster, rng):
        train, test = pairs[~held], pairs[held]
        seen, paid = _split(test, control_share[held], rng)
        prior = best_prior(Estimates.of(train.goal, train.goal_se, weight[~held], train.cluster), form)
        # A prior that follows the standard error must follow the test's own, not the widened one.
        low, high = prior.se_range
        prior = replace(prior, se_reference=prior.se_reference * WIDENING, se_range=(low * WIDENING, high * WIDENING))
        alone = marginal.posterior(seen.goal, seen.goal_se, prior)
        launched = best_of_each(seen.cluster, seen.goal / seen.goal_se > LAUNCH_Z, alone.mean)
        columns = {
            "comparisons": np.ones(len(seen)),
            "launched": launched,
            "claimed": launched * seen.goal,
            "shrunk": launched * alone.mean,
            "measured": launched * paid,
            "surprise": launched * (paid - alone.mean),
        }
        decisions = {"alone": decide(seen, alone.mean, alone.prob_positive)}
        if priors:
            draws = fit_importance(train, priors, rng, draws=256, depth=COARSE).equal_draws(
                min(HELD_OUT_ROWS // len(pairs) + 1, 16)
            )
            joint = marginal2d.posterior(seen, draws, depth=COARSE)
            decisions["joint"] = decide(seen, joint.goal_mean, joint.goal_prob_positive)
            columns["benefit"] = ((alone.mean - paid) ** 2 - (joint.goal_mean - paid) ** 2) / seen.goal_se**2
        for basis, released in decisions.items():
            for rule, each in zip(RULES, released, strict=True):
                for what, worth in ("released", 1.0), ("gain", paid), ("noise", seen.goal_se**2):
                    columns[f"{what} {rule} {basis}"] = each * worth
        means = {name: values.reshape(SPLITS, -1).mean(axis=0) for name, values in columns.items()}
        parts.append(pd.DataFrame(means).groupby(test.cluster).sum())
    return Backtest(pd.concat(parts), RULES if paired.source else RULES[1:], use_proxy=priors is not None)


def _split(pairs: Pairs, control_share: Floats, rng: np.random.Generator) -> tuple[Pairs, Floats]:
    """`SPLITS` copies of the pairs to decide on, one after another, and the goal that each is paid in."""
    _, first, cluster = np.unique(pairs.cluster, return_index=True, return_inverse=True)
    control = correlated_normals(pairs.noise_corr[first], (SPLITS, first.size), rng)[:, :, cluster]
    treatment = correlated_normals(pairs.noise_corr, (SPLITS, len(pairs)), rng)
    e_proxy, e_goal = np.sqrt(control_share) * control + np.sqrt(1 - control_share) * treatment
    seen = Pairs(
        proxy=(pairs.proxy + math.sqrt(TAU) * pairs.proxy_se * e_proxy).ravel(),
        goal=(pairs.goal + math.sqrt(TAU) * pairs.goal_se * e_goal).ravel(),
        proxy_se=np.tile(pairs.proxy_se * WIDENING, SPLITS),
        goal_se=np.tile(pairs.goal_se * WIDENING, SPLITS),
        noise_corr=np.tile(pairs.noise_corr, SPLITS),
        cluster=(cluster + first.size * np.arange(SPLITS)[:, None]).ravel(),
    )
    return seen, (pairs.goal - pairs.goal_se * e_goal / math.sqrt(TAU)).ravel()
