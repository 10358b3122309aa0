"""What a new test of some size would detect, for new ideas like a history's.

`ideas_like` and `normal_ideas` give the priors of a new idea's effect, and a `Planner` gives each `Size` from those.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, Self

import numpy as np
import scipy
from scipy import special

from abtails.advice.release.rules import WIN_Z
from abtails.arrays import Estimate, Flags, Floats
from abtails.errors import InputError, Withheld
from abtails.estimators.effects.block import Block
from abtails.estimators.effects.comparisons import PRIMARY, Comparisons
from abtails.estimators.effects.effects import EffectModel, Posterior
from abtails.estimators.effects.ideas import Ideas
from abtails.estimators.effects.mixture import Mixture

# The grid is even within this many typical errors of zero, geometric beyond, and ends at the second.
_FINE, _FAR, _STEP = 0.02, 1e3, 0.06
# Past tests are merged into groups of about one scale, which end at these shares of them.
_GROUPS = np.array([0.1, 0.3, 0.5, 0.7, 0.85, 0.95])
_LEAST_EXPERIMENTS = 10
# A normal prior is ruled out if the log-likelihood at its best is this far below the model's.
_RULED_OUT = 3.0
POWER = 0.8
_USUAL = (0.1, 0.25, 0.5, 0.75, 0.9)
# No history can tell no effect from a tiny one, so half of the draws spread the zeros by this many typical errors.
_TINY = 0.5
# A win rate is sought between errors this many times below and above the typical one.
_REACH = 100.0
# The users that a test can have. Without counts, its error is within this factor of the typical one.
_USERS, _FARTHEST = (2, 1e12), 1000.0

NO_RESULT = Withheld("The history has too few usable results on that metric.", "")
IdeasLike = Literal["all_tests", "latest_tests", "same_size", "normal"]


def _decided_on(past: Comparisons, primary: str) -> Flags:
    """Those whose pooled result is on this metric."""
    about = past.about.reindex(columns=["primary_metric", "primary_unit"])
    return np.asarray((about["primary_metric"] == primary) & about["primary_unit"].notna())


def too_few(comparisons: Comparisons, metric: str) -> Withheld | None:
    """What a handful of experiments says of fresh ideas is the model's own prior, and no advice."""
    count = np.unique(comparisons.experiment[np.isfinite(comparisons.on([metric]).effect[:, 0])]).size
    if count >= _LEAST_EXPERIMENTS:
        return None
    return Withheld(
        f"This history cannot tell what new ideas are like: that takes {_LEAST_EXPERIMENTS} experiments with a result "
        f"on the metric, and it has {count}.",
        "",
    )


def largest_effects(comparisons: Comparisons, posterior: Posterior) -> dict[str, float]:
    """The largest true effect that each metric's results support: as far as any interval reaches, and no further
    than the largest result."""
    effect = np.abs(comparisons.on(posterior.metrics).effect)
    reach = np.where(np.isnan(effect), np.nan, np.maximum(-posterior.lower, posterior.upper))
    caps = np.minimum(np.nanmax(reach, axis=0), np.nanmax(effect, axis=0))
    return dict(zip(posterior.metrics, caps.tolist(), strict=True))


def ideas_like(model: EffectModel, past: Comparisons, metric: str, se: float) -> Ideas:
    """Ideas from the same surfaces, areas and dates as `past`. `se` is a typical error, which sets the grid."""
    weight, laws = past.about["weight"].to_numpy() + 1e-9, []
    for law in model.priors(past, metric):
        order = np.argsort(law.spread[0], kind="stable")
        share = weight[order] / weight.sum()
        starts = np.searchsorted(share.cumsum() - share / 2, _GROUPS)
        starts = np.unique(np.append(0, starts).clip(max=len(past) - 1))
        inside, first, second = (
            np.add.reduceat((law.weight * each)[:, order] * share, starts, axis=1).ravel()
            for each in (1.0, law.centre, law.centre**2 + law.spread**2)
        )
        used = inside > 1e-7
        inside, centre = inside[used], first[used] / inside[used]
        spread = np.sqrt(np.maximum(second[used] / inside - centre**2, 1e-12 * centre**2 + 1e-200))
        laws.append(Mixture(inside * model.unaudited_validity, centre, spread))
    return _on_a_grid(laws, se)


def normal_ideas(block: Block, past: Comparisons, metric: str, noise: float, se: float) -> Ideas | None:
    """Ideas that are plainly normal, under flat priors on their mean and spread; None if `past` rules that out.

    The model expects exact zeros and fat tails. Weak normal effects do not overturn that, so its own intervals
    would miss them.
    """
    past = past[np.isfinite(past.on([metric]).effect[:, 0])].knowing([metric])
    effect, error = (each[:, past.metrics.index(metric)] for each in (past.effect, noise * past.se))
    weight, count = past.about["weight"].to_numpy() + 1e-9, block.summary_draws
    spreads = np.geomspace(se / 200, 2 * max(np.ptp(effect), se), 600)
    precision = 1 / (spreads[:, None] ** 2 + error**2)
    total = precision @ weight
    centres = precision @ (weight * effect) / total
    fit = (np.log(precision / math.tau) - precision * (effect - centres[:, None]) ** 2) @ weight / 2
    if fit.max() < block.log_density(past, metric) @ weight - _RULED_OUT:
        return None
    mass = np.exp(fit - fit.max()) * spreads / np.sqrt(total)
    steps = np.arange(count) + 0.5
    at = np.searchsorted(mass.cumsum() / mass.sum(), steps / count)
    # Multiples of the golden ratio spread the means evenly over their range, at every spread.
    means = centres[at] + special.ndtri(steps * (5**0.5 - 1) / 2 % 1) / np.sqrt(total[at])
    return _on_a_grid([Mixture(*np.array([[1.0], [m], [s]])) for m, s in zip(means, spreads[at], strict=True)], se)


def _on_a_grid(laws: list[Mixture], se: float) -> Ideas:
    side = _FINE * se * np.sinh(np.arange(_STEP, np.arcsinh(_FAR / _FINE), _STEP))
    edges, middles = np.concatenate([-side[-2::-1], [0.0], side[:-1]]), (side + np.append(0.0, side[:-1])) / 2
    masses = []
    for law in laws:
        below = special.ndtr((edges[:, None] - law.centre) / law.spread) @ law.weight
        between = np.diff(below, prepend=0.0, append=law.weight.sum()).clip(0)
        masses.append(np.insert(between, side.size, law.null))
    return Ideas(np.concatenate([-middles[::-1], [0.0], middles]), np.array(masses), se)


@dataclass(frozen=True)
class Size:
    """A test of one variant against its control, evenly split and run to its end.

    Attributes:
        users: In both arms, and `days` the time that a typical past test would take to reach them; NaN if unknown.
        se: The standard error that the test would state.
        mde: The true effect that wins 80% of the time. A win is a z-score above 1.96.
        win_rate: The chance of a win, for an idea like past ones.
        false_win_rate: The share of wins whose true effect is not above zero.
        exaggeration: The sum of the wins' results over that of their true effects; infinite if that is no gain.
    """

    users: float
    days: float
    se: float
    mde: float
    win_rate: Estimate
    false_win_rate: Estimate
    exaggeration: Estimate


@dataclass(frozen=True)
class Planner:
    """Sizes tests on one metric, for ideas like those of `past`.

    Each rate is the median and central 95% of one set of draws, in which the `scenarios` have equal shares.

    Attributes:
        cap: The largest true effect that counts in a sum.
        growth: The power of the days by which users accumulate.
        primary: One of the pooled primary metrics, whose own noise then sets the number of users.
    """

    model: EffectModel
    past: Comparisons
    metric: str
    cap: float
    growth: float = 1.0
    primary: str | None = None
    _thirds: dict[int, Ideas] = field(default_factory=dict, init=False, repr=False)

    @classmethod
    def of(
        cls,
        model: EffectModel,
        past: Comparisons,
        metric: str,
        caps: Mapping[str, float],
        area: str | None,
        growth: float,
    ) -> Self | Withheld:
        """For a modelled metric, or for one of the pooled primaries with the ideas of the areas that use it."""
        uses = _decided_on(past, metric)
        primary, metric = (metric, PRIMARY) if uses.any() else (None, metric)
        if (cap := caps.get(metric)) is None:
            return NO_RESULT
        if few := too_few(past, metric):
            return few
        if cap == 0:
            return Withheld(
                "Every result on the metric is exactly zero, which no real test gives.", "Check the export."
            )
        if area is not None:
            areas = sorted(set(past.about["area"]) - {""})
            if area not in areas:
                raise InputError(
                    f"No finished test in an area {area!r} sought a gain. The areas are {areas or 'none'}."
                )
            past = past[(past.about["area"] == area).to_numpy()]
        elif primary:
            past = past[past.about["area"].isin(past.about.loc[uses, "area"]).to_numpy()]
        if np.isnan(past.on([metric]).se).all() or (primary and not _decided_on(past, primary).any()):
            raise InputError(f"The history has no result on {primary or metric!r} in the area {area!r}.")
        return cls(model, past, metric, cap, growth, primary)

    @cached_property
    def unit(self) -> float:
        """What turns an effect here into one on the `primary`."""
        return float(self.past.about["primary_unit"][self._like_the_next].abs().median()) if self.primary else 1.0

    @property
    def _like_the_next(self) -> Flags:
        return _decided_on(self.past, self.primary) if self.primary else np.ones(len(self.past), dtype=bool)

    @cached_property
    def typical_se(self) -> float:
        return float(np.nanmedian(self._errors))

    @cached_property
    def noise(self) -> float:
        """How many times the stated error the real noise is."""
        return float(np.median(self._noise))

    @cached_property
    def sigma(self) -> float:
        """The error of an evenly split test, times the root of its users; NaN without user counts."""
        about = self.past.about
        each = self._errors * np.sqrt(4 * about["control_share"] * (1 - about["control_share"]) * about["n"])
        return float(each.where(each > 0)[self._like_the_next].median())

    @cached_property
    def ideas(self) -> Ideas:
        return ideas_like(self.model, self.past, self.metric, self.typical_se)

    @property
    def priors(self) -> list[Ideas]:
        """`ideas`, and then plainly normal ones unless the history rules them out."""
        return [self.ideas, self._normal] if self._normal else [self.ideas]

    def at(self, se: float) -> Size:
        """A test with this standard error, which is refused if no test could have it."""
        users = round((self.sigma / se) ** 2, 3)
        too_large = se > _FARTHEST * self.typical_se if math.isnan(users) else users < _USERS[0]
        too_small = se < self.typical_se / _FARTHEST if math.isnan(users) else users > _USERS[1]
        if too_large or too_small:
            se, typical = se * self.unit, self.typical_se * self.unit
            raise InputError(
                f"An effect of {se * self.detects:.3g}, or a standard error of {se:.3g}, is too "
                f"{'large' if too_large else 'small'} to size a test for. A typical past test detects "
                f"{typical * self.detects:.3g}, with a standard error of {typical:.3g}. Check the "
                "units: with lifts, 2 is 2%."
            )
        return self.size(se)

    def size(self, se: float) -> Size:
        """A test with this standard error, however many or few users that takes."""
        about, users = self.past.about, (self.sigma / se) ** 2
        rates = map(Estimate.from_median, self._pooled_rates(se))
        days = (users / (about["n"] / about["days"].where(about["days"] > 0) ** self.growth).median()) ** (
            1 / self.growth
        )
        return Size(float(np.ceil(round(users, 3))), float(np.ceil(days)), se, se * self.detects, *rates)

    def scenarios(self, se: float) -> dict[IdeasLike, Floats]:
        """Draws of the last three fields of `Size`, a row a field, for each kind of idea that a new one may be like."""
        kinds: dict[IdeasLike, Ideas | None] = {
            "all_tests": self.ideas,
            "latest_tests": self._latest,
            "same_size": self._by_size(se),
            "normal": self._normal,
        }
        tiny = _TINY * self.typical_se
        return {
            name: np.hstack([self._rates(ideas, se), self._rates(ideas.softened(tiny), se)])
            for name, ideas in kinds.items()
            if ideas
        }

    def _pooled_rates(self, se: float) -> Floats:
        return np.hstack(list(self.scenarios(se).values()))

    @property
    def detects(self) -> float:
        """The detectable effect, in stated errors."""
        return WIN_Z + float(special.ndtri(POWER)) * self.noise

    def usual(self) -> list[Size]:
        """Tests of the sizes that the history usually has, from small to large."""
        if math.isnan(self.sigma):
            errors = {float(f"{se:.2g}") for se in np.nanquantile(self._errors, _USUAL)}
        else:
            errors = {self.error_with(float(f"{n:.2g}")) for n in self.past.about["n"].quantile(_USUAL)}
        return [self.size(se) for se in sorted(errors, reverse=True)]

    def error_with(self, users: float) -> float:
        if math.isnan(self.sigma):
            raise InputError(
                "The history has no user counts, so users cannot be turned into a standard error. Give `--se` "
                f"instead (a typical past test has {self.typical_se:.3g}), or add a column `n` to the data."
            )
        return self.sigma / math.sqrt(users)

    def error_to_win(self, rate: float) -> float:
        """The standard error at which this share of ideas wins."""

        def wins(log_se: float) -> float:
            return float(Estimate.from_median(self._pooled_rates(math.exp(log_se))[0]).mean)

        low, high = math.log(self.typical_se / _REACH), math.log(self.typical_se * _REACH)
        if wins(low) < rate:
            raise InputError(
                f"No test wins {rate:.0%} of the time: of ideas like past ones, about {wins(low):.0%} could."
            )
        if wins(high) >= rate:
            raise InputError(f"Even a tiny test wins {wins(high):.1%} of the time, by luck. Ask for a higher rate.")
        return math.exp(scipy.optimize.brentq(lambda log_se: wins(log_se) - rate, low, high, xtol=1e-6))

    def _rates(self, ideas: Ideas, se: float) -> Floats:
        margin = (ideas.effect / se - WIN_Z) / self._noise[:, None]
        # Shares of the wins stay defined where the chance of a win underflows.
        won = ideas.mass * special.ndtr(margin).clip(1e-200)
        wins, true = won.sum(axis=1), won @ ideas.effect.clip(-self.cap, self.cap)
        luck = se * self._noise * (ideas.mass * np.exp(-(margin**2) / 2)).sum(axis=1) / math.sqrt(2 * math.pi)
        exaggeration = 1 + np.divide(luck, true, out=np.full_like(luck, np.inf), where=true > 0)
        return np.array([wins, won @ (ideas.effect <= 0) / wins, exaggeration])

    @property
    def _block(self) -> Block:
        return next(block for block in self.model.blocks if self.metric in block.speaks_for)

    @cached_property
    def _noise(self) -> Floats:
        block, weights = self._block, self._block.noise_weights(self.metric)
        return np.array([np.linalg.norm(weights @ at.noise_root) for at in block.spread(block.summary_draws)])

    @cached_property
    def _errors(self) -> Floats:
        return self.past.on([self.metric]).own_se[:, 0]

    @cached_property
    def _normal(self) -> Ideas | None:
        return normal_ideas(self._block, self.model.pooled(self.past), self.metric, self.noise, self.typical_se)

    @cached_property
    def _latest(self) -> Ideas | None:
        date = self.past.about["date"]
        return self._like((date >= date.quantile(2 / 3)).to_numpy()) if date.notna().any() else None

    def _by_size(self, se: float) -> Ideas:
        """The ideas of the third of past tests that this error would fall in."""
        edges = np.nanquantile(self._errors, [0, 1 / 3, 2 / 3, 1], method="nearest")
        third = int(np.searchsorted(edges[1:3], se))
        if third not in self._thirds:
            self._thirds[third] = self._like((self._errors >= edges[third]) & (self._errors <= edges[third + 1]))
        return self._thirds[third]

    def _like(self, chosen: Flags) -> Ideas:
        return ideas_like(self.model, self.past[chosen], self.metric, self.typical_se)
