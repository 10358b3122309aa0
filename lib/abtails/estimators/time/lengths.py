"""Whether tests' lengths followed their results. If so, their earlier looks are no fair sample of a test's life."""

import numpy as np
import pandas as pd
from scipy import special

from abtails.arrays import Flags
from abtails.estimators.effects.comparisons import Comparisons

# The chance of a false alarm over all metrics, and the score under which a stretch of the history shows no sign.
_FALSE_ALARM, _NO_SIGN = 0.01, 0.84
_FEWEST_IN_A_STRETCH = 30


def fixed_in_advance(finished: Comparisons, looks: pd.DataFrame) -> Flags:
    """All of them, unless tests clearly ended on what they showed. Then the longest stretch at either end of the
    history that has no sign of that, if there is one. `looks` is the `looks_of` them."""
    everything = np.ones(len(finished), dtype=bool)
    if looks.empty:
        return everything
    at_risk = _risk_sets(finished, looks)
    scores = _rank_scores(at_risk)
    if not scores.abs().max() > -special.ndtri(_FALSE_ALARM / 2 / scores.size):
        return everything
    clearest, date = int(scores.abs().argmax()), finished.about["date"]
    sign = np.sign(scores.iloc[clearest])
    for share in np.arange(0.95, 0, -0.05):
        for stretch in date <= date.quantile(share), date >= date.quantile(1 - share):
            tests = np.unique(finished.experiment[stretch])
            own = at_risk[at_risk["test"].isin(tests)]
            if tests.size >= _FEWEST_IN_A_STRETCH and not _rank_scores(own).iloc[clearest] * sign > _NO_SIGN:
                return np.asarray(stretch)
    return ~everything


def _risk_sets(finished: Comparisons, looks: pd.DataFrame) -> pd.DataFrame:
    """A row for each test and day with a result: whether it `ended` then, and each metric's z-score and its size."""
    early = looks[looks["days"] < looks["last_days"]]
    early = early.assign(day=early["days"].round(), z=early["effect"] / early["se"])
    last = pd.DataFrame(finished.z, columns=finished.metrics).assign(test=finished.experiment)
    last["day"] = finished.about["days"].groupby(finished.experiment).transform("max").round()
    z = last.groupby(["test", "day"]).mean()
    z = z.combine_first(early.pivot_table("z", ["test", "day"], "metric"))
    test, day = (z.index.get_level_values(name) for name in ("test", "day"))
    values = pd.DataFrame(np.hstack([z, z.abs()])).assign(test=test, day=day)
    # A test that has reached its planned length was not free to go on.
    planned = finished.about["planned_days"].groupby(finished.experiment).max().reindex(test).to_numpy()
    return values.assign(ended=values["day"] == values.groupby("test")["day"].transform("max"))[~(day >= planned)]


def _rank_scores(at_risk: pd.DataFrame) -> pd.Series:
    """For each measure, the z-score of how those that ended rank among the tests that had run as long."""
    by_day = at_risk.groupby("day")
    ranks = by_day[at_risk.columns.drop(["test", "day", "ended"]).tolist()].rank(pct=True)
    ranks -= ranks.groupby(at_risk["day"]).transform("mean")
    share = by_day["ended"].transform("mean")
    variance = (ranks**2).mul(share * (1 - share), axis=0).sum()
    return ranks.mul(at_risk["ended"], axis=0).sum() / variance.where(variance > 0) ** 0.5


def usual_lengths(finished: Comparisons, fixed: Flags) -> list[float]:
    """Percentiles of the days for which tests were meant to run. If all may have been cut short, only the longest
    tenth count."""
    about = finished.about[fixed] if fixed.any() else finished.about
    lengths = about["planned_days"].fillna(about["days"]).groupby(about["experiment"]).max()
    lowest = 0.0 if fixed.any() or about["planned_days"].notna().mean() > 0.5 else 0.9
    lengths = lengths[lengths > 0]
    return lengths.quantile(np.linspace(lowest, 1, 101), "nearest").tolist() if len(lengths) else []
