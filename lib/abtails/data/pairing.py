"""Matching a proxy's results with the goal's, and finding the correlation of their noise."""

import math
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import pandas as pd

from abtails.arrays import KEY, Z95, Estimate, Floats
from abtails.data.audit.validity import trusted
from abtails.data.read.noise import nested_correlation
from abtails.errors import InputError
from abtails.estimators.proxy.pairs import Pairs
from abtails.parameters.model import NoiseSetting

Source = Literal["number", "column", "matrix", "nested", "aa"]
MIN_AA_TESTS = 20
_LIMIT = 0.9999


@dataclass(frozen=True)
class MeasuredNoise:
    """The correlation of two metrics' noise, for effects signed so that positive is good.

    Attributes:
        typical: Its median over the comparisons, with an interval if it was estimated from A/A tests.
        by_comparison: Its value in each trusted comparison that has either metric, by experiment and variant. One
            with no value of its own has the typical one.
    """

    source: Source
    typical: Estimate
    by_comparison: pd.Series


@dataclass(frozen=True)
class Matching:
    """The comparisons that have either metric.

    Attributes:
        proxy_rows, goal_rows: Aligned rows of the table, indexed by experiment and variant; NaN where absent.
        pairs: The same as arrays. `noise_corr` is for effects signed so that positive is good, or NaN.
        source: Where the noise correlation came from, if anywhere.
        typical: Its median, with the interval of an estimate from A/A tests.
    """

    proxy_rows: pd.DataFrame
    goal_rows: pd.DataFrame
    pairs: Pairs
    source: Source | None = None
    typical: Estimate | None = None

    @property
    def experiments(self) -> int:
        """How many have both metrics."""
        return int(np.unique(self.pairs.complete.cluster).size)

    @property
    def sign(self) -> Floats:
        """−1 where just one of the metrics was turned round, which turns their correlation round too."""
        return (self.proxy_rows["sign"] * self.goal_rows["sign"]).to_numpy(float)

    def with_noise(self, source: Source, each: Floats, typical: Estimate) -> "Matching":
        """With a correlation for each comparison, and the typical one wherever that is NaN."""
        corr = np.where(np.isnan(each), typical.mean, each)
        if (perfect := self.pairs.has_both & (np.abs(corr) > _LIMIT)).any():
            experiment = self.goal_rows.index[int(perfect.argmax())][0]
            raise InputError(
                f"The noise correlation is {corr[perfect][0]:.4g} for experiment {experiment!r}. At 1 or −1, "
                "one metric is a copy of the other, and the model has no density. Check `noise_corr`, or "
                "choose another `proxy`."
            )
        return replace(self, pairs=replace(self.pairs, noise_corr=corr), source=source, typical=typical)

    def from_column(self) -> Floats:
        given = self.proxy_rows["noise_corr"].fillna(self.goal_rows["noise_corr"])
        return np.asarray(given.to_numpy(float) * self.sign)

    def from_nesting(self) -> Floats:
        corr, at = np.full(len(self.pairs), np.nan), self.pairs.has_both
        corr[at] = nested_correlation(self.proxy_rows[at], self.goal_rows[at])
        return np.asarray(corr * self.sign)


def pair_up(rows: pd.DataFrame, proxy: str | None, goal: str) -> Matching:
    """Align the two metrics' rows. With no proxy, the pairs hold the goal alone."""
    proxy_rows, goal_rows = (rows[rows["metric"] == metric].set_index(KEY) for metric in (proxy, goal))
    proxy_rows, goal_rows = proxy_rows.align(goal_rows, join="outer", axis=0)
    pairs = Pairs(
        proxy=proxy_rows["effect"].to_numpy(float),
        goal=goal_rows["effect"].to_numpy(float),
        proxy_se=proxy_rows["se"].to_numpy(float),
        goal_se=goal_rows["se"].to_numpy(float),
        noise_corr=np.full(len(goal_rows), np.nan),
        cluster=pd.factorize(goal_rows.index.get_level_values("experiment"))[0],
    )
    return Matching(proxy_rows, goal_rows, pairs)


def measured_noise(
    table: pd.DataFrame, proxy: str, goal: str, setting: NoiseSetting | None, matrix: pd.DataFrame | None = None
) -> MeasuredNoise | None:
    """The noise correlation that `pair_with_noise` finds, if there is one."""
    found = pair_with_noise(table, proxy, goal, setting, matrix)
    if found.source is None or found.typical is None:
        return None
    return MeasuredNoise(found.source, found.typical, pd.Series(found.pairs.noise_corr, found.goal_rows.index))


def pair_with_noise(
    table: pd.DataFrame, proxy: str, goal: str, setting: NoiseSetting | None, matrix: pd.DataFrame | None = None
) -> Matching:
    """Pair the table's trusted rows, with the noise correlation from `setting`, else `matrix`, else the column."""
    table = trusted(table[table["metric"].isin([proxy, goal])])
    matching = pair_up(table[table["excluded_by"] == ""], proxy, goal)
    both = matching.pairs.complete
    if len(both) >= 3 and abs(_uncentred_correlation(both)) > 1 - 1e-9:
        raise InputError(
            "The proxy has the same z-score as the goal in every experiment, so it is a copy of the goal and "
            "adds nothing. Choose another `proxy`, or remove it."
        )
    if not len(both):
        return matching
    if setting == "aa":
        tests = pair_up(table[table["excluded_by"] == "aa_test"], proxy, goal).pairs.complete
        return matching.with_noise("aa", np.full(len(matching.pairs), np.nan), _from_aa_tests(tests))
    in_matrix = math.nan if matrix is None else matrix.reindex(index=[proxy], columns=[goal]).to_numpy(float).item()
    source: Source
    if setting == "nested":
        source, each = "nested", matching.from_nesting()
    elif setting is not None:
        source, each = "number", setting * matching.sign
    elif not math.isnan(in_matrix):
        source, each = "matrix", in_matrix * matching.sign
    else:
        source, each = "column", matching.from_column()
    if np.isnan(each).all():
        return matching
    median = float(np.nanmedian(each))
    return matching.with_noise(source, each, Estimate(median, median, median))


def _uncentred_correlation(pairs: Pairs) -> float:
    a, b = pairs.proxy / pairs.proxy_se, pairs.goal / pairs.goal_se
    return float(a @ b / math.sqrt((a @ a) * (b @ b) or 1.0))


def _from_aa_tests(tests: Pairs) -> Estimate:
    """In an A/A test both z-scores are pure noise, with a mean of 0."""
    count = np.unique(tests.cluster).size
    if count < MIN_AA_TESTS:
        raise InputError(
            f"`noise_correlation: aa` needs at least {MIN_AA_TESTS} A/A tests with both metrics, marked true in "
            f"a column `aa`; the data has {count}."
        )
    centre = math.atanh(np.clip(_uncentred_correlation(tests), -_LIMIT, _LIMIT))
    margin = Z95 / math.sqrt(count - 2)
    return Estimate(math.tanh(centre), math.tanh(centre - margin), math.tanh(centre + margin))
