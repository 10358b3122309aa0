"""Whether the ideas in one group of a tag gain more than those in another.

The model knows nothing of tags, so its estimates would pull the groups together. This compares the measured results
instead, in a weighted regression on the group, the area and the date. A weighted goal's gap is the sum of its parts'.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import combinations
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from abtails.advice.checks.folds import in_first_experiment
from abtails.advice.impact.teams import FEWEST_TESTS, Gap, win_rate
from abtails.advice.release.rules import Threshold
from abtails.arrays import Estimate, Flags, Floats, day_numbers
from abtails.estimators.effects.comparisons import PRIMARY, Comparisons

BLANK = "(blank)"
MOST_GROUPS, _MOST_AREAS = 10, 50


@dataclass(frozen=True)
class Group:
    """The tests that have one value of a tag. Wins are on the metric that each was decided on, and launches
    are those on record that are still live."""

    name: str
    experiments: int
    win_rate: float
    launches: int


@dataclass(frozen=True)
class Tag:
    """One tag's groups, compared within areas and at the same date.

    Attributes:
        verdict: Whether two groups' mean effects on the goal clearly `differ`, or are `alike`. There may be `too_few`
            groups with results, or the tag may be `confounded` with the area.
        groups: The largest, with most experiments first. `other_groups` counts the rest.
        gap: The clearest difference on the goal. Its interval holds for every pair of groups of every tag at once.
        on_primary: The same two groups' difference on the pooled primary metrics, if there are any.
    """

    name: str
    verdict: Literal["differ", "alike", "too_few", "confounded"]
    groups: list[Group]
    other_groups: int
    gap: Gap | None = None
    on_primary: Estimate | None = None


def compare_tags(
    finished: Comparisons, tags: pd.DataFrame, launched: Flags, weights: Mapping[str, float], rule: Threshold
) -> list[Tag]:
    """`tags` has a row for each of the `finished` comparisons, and `weights` the metrics that make up the goal."""
    # Only winners are tested again, so a rerun would count its group's best ideas twice.
    ideas = ~finished.non_inferiority & in_first_experiment(finished)
    found = []
    for name, values in tags.replace("", BLANK).items():
        sizes = finished.about["experiment"].groupby(values.to_numpy()).nunique()
        groups = []
        for group, size in sizes.nlargest(MOST_GROUPS).items():
            at = (values == group).to_numpy()
            groups.append(Group(str(group), int(size), win_rate(finished[at], rule), int(launched[at].sum())))
        labels = values.where(values.isin([group.name for group in groups]), "")[ideas].reset_index(drop=True)
        verdict, gap, on_primary = _compare(finished[ideas], labels, weights, level=0.05 / tags.shape[1])
        found.append(Tag(str(name), verdict, groups, len(sizes) - len(groups), gap, on_primary))
    return found


def _compare(
    ideas: Comparisons, labels: pd.Series, weights: Mapping[str, float], level: float
) -> tuple[Literal["differ", "alike", "too_few", "confounded"], Gap | None, Estimate | None]:
    """`level` is the chance of a false alarm that this tag is allowed."""
    parts = [(weight, _Regression(ideas, labels, metric)) for metric, weight in weights.items()]
    pairs = list(combinations(sorted(set.intersection(*(set(part.tests) for _, part in parts))), 2))
    if not pairs:
        return "too_few", None, None
    gaps = {pair: _total([part.gap(*pair).times(weight) for weight, part in parts]) for pair in pairs}
    known = {pair: gap for pair, gap in gaps.items() if np.isfinite(gap.size)}
    if not known:
        return "confounded", None, None

    pair = max(known, key=lambda pair: abs(known[pair].size) / known[pair].error)
    sign, level = -1 if known[pair].size < 0 else 1, level / len(known)
    ahead, behind = pair[::sign]
    gap = Gap(ahead, behind, known[pair].times(sign).interval(level))
    primary = _Regression(ideas, labels, PRIMARY)
    on_primary = primary.gap(ahead, behind).interval(level) if primary.tests.keys() >= set(pair) else None
    return "differ" if gap.size.sign else "alike", gap, on_primary if on_primary and on_primary.error > 0 else None


class _Difference(NamedTuple):
    """Between two groups' mean effects; NaN if the area and the date alone would explain any difference.

    Attributes:
        by_experiment: How much leaving out each experiment would change it.
        variance: Its variance if the regression's weights are right.
        tests: The number of experiments in the smaller group.
    """

    size: float
    by_experiment: Floats
    variance: float
    tests: int

    def times(self, factor: float) -> "_Difference":
        return _Difference(factor * self.size, factor * self.by_experiment, factor**2 * self.variance, self.tests)

    @property
    def error(self) -> float:
        """The jackknife's. That can miss noise that a few results are known to have, so `variance` is its floor."""
        return float(np.sqrt(max(float(self.by_experiment @ self.by_experiment), self.variance)))

    def interval(self, level: float) -> Estimate:
        margin = float(special.stdtrit(self.tests - 1, 1 - level / 2)) * self.error
        return Estimate(self.size, self.size - margin, self.size + margin)


def _total(differences: list[_Difference]) -> _Difference:
    sizes, by_experiment, variances, tests = zip(*differences, strict=True)
    return _Difference(sum(sizes), np.sum(by_experiment, axis=0), sum(variances), min(tests))


class _Regression:
    """One metric's results, on the groups, the areas and the date.

    Attributes:
        tests: The groups that have enough experiments with a result, and how many.
    """

    def __init__(self, ideas: Comparisons, labels: pd.Series, metric: str) -> None:
        own = ideas.on([metric])
        at = np.isfinite(own.effect[:, 0])
        about, effect, noise = ideas.about[at], own.effect[at, 0], own.se[at, 0] ** 2
        counts = about["experiment"].groupby(labels[at]).nunique().drop("", errors="ignore")
        self.tests = {str(group): int(count) for group, count in counts[counts >= FEWEST_TESTS].items()}
        if not self.tests:
            return

        groups, day = pd.get_dummies(labels[at]), day_numbers(about["date"])
        areas = about["area"].where(about["area"].isin(about["area"].value_counts().index[:_MOST_AREAS]), "")
        years = ((day - day.mean()) / 365.25).fillna(0.0)
        design = np.column_stack([groups, pd.get_dummies(areas), years]).astype(float)
        spread = np.sqrt(noise + _variance_of_effects(effect, noise, design))
        self._columns, self._design = list(groups.columns), design / spread[:, None]
        self._solver = np.linalg.pinv(self._design, rcond=1e-9)
        self._coefficients = self._solver @ (effect / spread)

        self._experiment, self._experiments = ideas.experiment[at], ideas.experiment.max() + 1
        leverage = np.bincount(self._experiment, (self._design * self._solver.T).sum(axis=1))[self._experiment]
        residuals = effect / spread - self._design @ self._coefficients
        self._left_out = np.divide(residuals, 1 - leverage, out=np.zeros(effect.size), where=leverage < 0.99)

    def gap(self, ahead: str, behind: str) -> _Difference:
        contrast = np.zeros(self._coefficients.size)
        contrast[[self._columns.index(ahead), self._columns.index(behind)]] = 1.0, -1.0
        pulls = contrast @ self._solver
        size = contrast @ self._coefficients if np.allclose(pulls @ self._design, contrast, atol=1e-6) else np.nan
        by_experiment = np.bincount(self._experiment, pulls * self._left_out, self._experiments).astype(float)
        return _Difference(float(size), by_experiment, float(pulls @ pulls), min(self.tests[ahead], self.tests[behind]))


def _variance_of_effects(effect: Floats, noise: Floats, design: Floats) -> float:
    """That of the true effects around the regression, by the method of moments."""
    scaled, z = design / np.sqrt(noise)[:, None], effect / np.sqrt(noise)
    solver = np.linalg.pinv(scaled, rcond=1e-9)
    residuals, freedom = z - scaled @ (solver @ z), 1 - (scaled * solver.T).sum(axis=1)
    excess = float(residuals @ residuals - freedom.sum())
    return excess / float(freedom @ (1 / noise)) if excess > 1e-6 else 0.0
