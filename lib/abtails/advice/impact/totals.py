"""Draws of the launches' true effects on one metric, and their totals. docs/methods.md has the equations."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple, Self

import numpy as np

from abtails.arrays import Estimate, Flags, Floats
from abtails.estimators.display import Displayed

ScenarioName = Literal["as_fitted", "stopped_early", "chosen_on_luck", "heavy_users", "own_snapshots"]

# Thousands of launches get fewer draws, to save memory.
_DRAWS, _FEWER_DRAWS, _MANY_LAUNCHES = 4800, 960, 2000


class Moments(NamedTuple):
    """The launches' posterior under one scenario, with a row for each draw of the parameters and a column a launch.

    The scenarios share the draws in proportion to their `weight`.
    """

    means: Floats
    variances: Floats
    weight: float = 1.0


@dataclass(frozen=True, repr=False)
class Tally(Displayed):
    """What some launches claimed and what they delivered, on one metric.

    Attributes:
        measured: How many of the launches have a result on it. Only those make a claim.
        claimed: What those results show, and `delivered` all the launches' true effects.
        draws: The draws of which `delivered` is the mean and the central 95%. Only the headline keeps them.
    """

    launches: int
    measured: int
    claimed: float
    delivered: Estimate
    draws: Floats | None = field(default=None, kw_only=True, compare=False, metadata={"in_results": False})


@dataclass(frozen=True, repr=False)
class Total(Tally):
    """Company-wide: each launch counts by its reach. Effects add up, and do not compound. Both sums are NaN where
    reach is unsettled.

    Attributes:
        each: The average launch, for those whom it reached.
    """

    each: Tally

    def with_only_its_claim(self) -> Self:
        unknown, draws = Estimate(np.nan, np.nan, np.nan), np.full(1, np.nan)
        return replace(self, delivered=unknown, draws=draws, each=replace(self.each, delivered=unknown, draws=draws))


@dataclass(frozen=True)
class LaunchDraws:
    """Some launches' results on one metric, and draws of their true effects.

    Attributes:
        effect: Their results, NaN where not measured.
        true: A row a draw and a column a launch. The `scenarios` take so many of the rows each, in order.
    """

    effect: Floats
    reach: Floats
    true: Floats
    scenarios: dict[ScenarioName, int]

    @classmethod
    def of(
        cls,
        effect: Floats,
        reach: Floats,
        mean: Floats,
        scenarios: Mapping[ScenarioName, Moments],
        rng: np.random.Generator,
    ) -> Self:
        """The draws of the scenario `as_fitted` average exactly to the posterior `mean` that a run's files give."""
        draws = _DRAWS if effect.size <= _MANY_LAUNCHES else _FEWER_DRAWS
        weights = sum(each.weight for each in scenarios.values())
        counts = {name: math.ceil(draws * each.weight / weights) for name, each in scenarios.items()}
        as_fitted, true = scenarios["as_fitted"].means.mean(axis=0), np.empty((sum(counts.values()), effect.size))
        runs = np.split(true, np.cumsum(list(counts.values()))[:-1])
        for run, (means, variances, _) in zip(runs, scenarios.values(), strict=True):
            for row, parameters in enumerate(np.arange(len(run)) * len(means) // len(run)):
                run[row] = rng.normal(means[parameters], np.sqrt(variances[parameters]))
            centre = mean + means.mean(axis=0) - as_fitted
            run += centre - run.mean(axis=0)
        return cls(effect, reach, true, counts)

    def real_in(self, shares: Floats, rng: np.random.Generator) -> Self:
        """With each launch's effect kept in only its share of the draws. One that is in doubt makes no claim."""
        true, count = self.true.copy(), len(self.true)
        for j in np.flatnonzero(shares < 1):
            kept = true[:, j] * (rng.permutation(count) + 0.5 < shares[j] * count)
            true[:, j] = kept - kept.mean() + shares[j] * true[:, j].mean()
        return replace(self, effect=self.effect * (shares == 1), true=true)

    def total(self, where: Flags, *, keep_draws: bool = False) -> Total:
        launches, measured = int(where.sum()), int(np.isfinite(self.effect[where]).sum())
        results = np.nan_to_num(self.effect) * where

        def tally(claimed: float, draws: Floats) -> Tally:
            return Tally(launches, measured, claimed, Estimate.from_draws(draws), draws=draws if keep_draws else None)

        company_wide = tally(float(results @ self.reach), self.true @ (self.reach * where))
        each = tally(float(results.sum()) / max(measured, 1), self.true @ (where / max(launches, 1)))
        return Total(**vars(company_wide), each=each)

    def by_scenario(self, draws: Floats) -> dict[ScenarioName, Floats]:
        """The part of a total's draws that each scenario gave."""
        ends = np.cumsum(list(self.scenarios.values()))
        return dict(zip(self.scenarios, np.split(draws, ends[:-1]), strict=True))
