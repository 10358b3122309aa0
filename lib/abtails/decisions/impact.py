"""What launches claimed, and what they delivered."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
from scipy import optimize, special

from abtails.arrays import Z95, Estimate, Flags, Floats, Ints
from abtails.audit.validity import KEY
from abtails.papers import marginal, marginal2d
from abtails.papers.estimates import Estimates
from abtails.papers.noise import Paired
from abtails.papers.shrinkage import DRAWS, Shrinkage, fit_shrinkage

LAUNCH_Z = 1.96


@dataclass(frozen=True)
class Total:
    """The sum of a group of launches' estimated effects, and the posterior of the sum of their true ones."""

    launches: int
    claimed: float
    delivered: Estimate

    def allowing_for(self, surprise: Estimate) -> "Total":
        """With the interval stretched to allow for any clear bias, per launch, that held-out data shows."""
        shift = self.launches * surprise.mean if surprise.lower > 0 or surprise.upper < 0 else 0.0
        mean, lower, upper = self.delivered.mean, self.delivered.lower, self.delivered.upper
        return replace(self, delivered=Estimate(mean, lower + min(shift, 0.0), upper + max(shift, 0.0)))


def best_of_each(cluster: Ints, eligible: Flags, merit: Floats) -> Flags:
    """A mask of each experiment's eligible variant with the most merit."""
    at = np.flatnonzero(eligible)
    at = at[np.lexsort((-merit[at], cluster[at]))]
    chosen = np.zeros(cluster.size, dtype=bool)
    chosen[at[np.unique(cluster[at], return_index=True)[1]]] = True
    return chosen


def shrunk(rows: pd.DataFrame, prior: Shrinkage) -> pd.DataFrame:
    """`rows` with each true effect's `posterior_mean`, `lower`, `upper` and `prob_positive`."""
    effect, se = rows["effect"].to_numpy(), rows["se"].to_numpy()
    found = prior.posterior(effect, se)
    lower, upper = prior.intervals(effect, se, found)
    return rows.assign(posterior_mean=found.mean, lower=lower, upper=upper, prob_positive=found.prob_positive)


def shrunk_jointly(rows: pd.DataFrame, paired: Paired, draws: Floats) -> pd.DataFrame:
    """The same from the proxy and the goal together, with intervals that take the posterior to be normal."""
    found = marginal2d.posterior(paired.of(rows), draws)
    lower, upper = (found.goal_mean + side * Z95 * found.goal_sd for side in (-1, 1))
    return rows.assign(posterior_mean=found.goal_mean, lower=lower, upper=upper, prob_positive=found.goal_prob_positive)


def shipping_record(table: pd.DataFrame) -> pd.Series:
    """Whether each comparison shipped, by experiment and variant, for the experiments where that is on record.

    The mark may be on any of a comparison's rows. In a column that never says no, a blank means no.
    """
    marks = table["shipped"]
    recorded = table["experiment"].isin(table.loc[marks.notna(), "experiment"])
    recorded |= bool((marks == 1).any() and not (marks == 0).any())
    return (marks == 1)[recorded].groupby([table[column] for column in KEY]).any()


def launches(rows: pd.DataFrame, record: pd.Series) -> pd.DataFrame:
    """One of `rows` an experiment: the best variant that shipped, or with no record its best significant one.

    `rows` needs a `posterior_mean`.
    """
    shipped = record.astype(float).reindex(pd.MultiIndex.from_frame(rows[KEY])).to_numpy()
    eligible = np.where(np.isnan(shipped), rows["effect"] / rows["se"] > LAUNCH_Z, shipped == 1)
    return rows[best_of_each(pd.factorize(rows["experiment"])[0], eligible, rows["posterior_mean"].to_numpy())]


def plausible_priors(prior: Shrinkage, data: Estimates, rng: np.random.Generator) -> list[Shrinkage]:
    """The chosen prior, and one with two sides if it has not.

    A history can be too small to show that losses outweigh gains, and yet be misled by a symmetric prior.
    """
    if prior.form.two_sided:
        return [prior]
    return [prior, fit_shrinkage(data, replace(prior.form, two_sided=True), rng)]


@dataclass(frozen=True)
class Belief:
    """Some true effects' posterior means and standard deviations, and the centre of all effects: a row for each
    draw of a model's parameters."""

    mean: Floats
    sd: Floats
    centre: Floats

    @classmethod
    def from_goal(cls, rows: pd.DataFrame, shrinkage: Shrinkage) -> Self:
        effect, se = rows["effect"].to_numpy(), rows["se"].to_numpy()
        mean, sd = np.stack([marginal.moments(effect, se, prior) for prior in shrinkage.draws], axis=1)
        return cls(mean, sd, np.array([[prior.location] for prior in shrinkage.draws]))

    @classmethod
    def from_both(cls, rows: pd.DataFrame, paired: Paired, draws: Floats) -> Self:
        draws = draws[:: 1 + len(draws) // DRAWS]
        pairs = paired.of(rows)
        each = [marginal2d.posterior(pairs, draw) for draw in draws]
        return cls(np.array([p.goal_mean for p in each]), np.array([p.goal_sd for p in each]), draws[:, 5:])


class Delivery:
    """The true effects of some launches, under each of some beliefs about them.

    Totals are centred on the first belief, and their intervals span what any allows. A launch that may be a
    fluke counts as a typical idea with that probability.
    """

    def __init__(self, launched: pd.DataFrame, beliefs: Sequence[Belief]) -> None:
        self._effect, valid = (launched[column].to_numpy(float) for column in ("effect", "validity"))
        self._moments = [
            (b.centre + valid * (b.mean - b.centre), valid * b.sd**2 + valid * (1 - valid) * (b.mean - b.centre) ** 2)
            for b in beliefs
        ]

    def total(self, where: Flags | slice = slice(None)) -> Total:
        effect = self._effect[where]
        if not effect.size:
            return Total(0, 0.0, Estimate(0.0, 0.0, 0.0))
        each = [
            _mixture(mean[:, where].sum(axis=1), np.sqrt(variance[:, where].sum(axis=1)))
            for mean, variance in self._moments
        ]
        delivered = Estimate(each[0].mean, min(e.lower for e in each), max(e.upper for e in each))
        return Total(effect.size, float(effect.sum()), delivered)

    def by(self, group: pd.Series) -> dict[str, Total]:
        """A total for each label, in order; launches with an empty label are left out."""
        return {label: self.total((group == label).to_numpy()) for label in sorted(set(group) - {""})}


def periods(date: pd.Series) -> pd.Series:
    """Each date's quarter, or its year if they span more than three; empty where there is no date."""
    long = date.notna().any() and (date.max() - date.min()).days > 3 * 365
    labels: pd.Series = date.dt.to_period("Y" if long else "Q").astype(str)
    return labels.where(date.notna(), "")


def _mixture(mean: Floats, sd: Floats) -> Estimate:
    """The mean and central interval of an equal mixture of normals."""
    centre, width = mean.mean(), np.ptp(mean) + 5 * sd.max()

    def excess(x: float, level: float) -> float:
        return float(special.ndtr((centre + x * width - mean) / np.maximum(sd, 1e-9 * width)).mean() - level)

    lower, upper = (centre + width * optimize.brentq(excess, -1, 1, args=(level,)) for level in (0.025, 0.975))
    return Estimate(float(centre), float(lower), float(upper))
