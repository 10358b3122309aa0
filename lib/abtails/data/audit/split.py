"""The sample-ratio check: did each experiment's users fall into its arms as planned, and when did they not?"""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np
import pandas as pd
from scipy import special

from abtails.arrays import Table
from abtails.data.read.frames import group, within
from abtails.data.read.ramps import CRITICAL_Z, ROUND_SHARES, SPLIT_LEVEL
from abtails.estimators.display import Displayed

_BY_DESIGN = 1.5
# A split that so many experiments share can be a habit. Nor is it a rare fault in over this share of them.
_FEWEST_IN_A_HABIT, _RARE = 4, 0.1
# A test that loses 40% to 50% of one arm ends near 65:35, which few people plan. It counts only as a shared design.
_LIKELY_PLANS = np.setdiff1d(ROUND_SHARES, [0.35, 0.65])
_COLUMNS = ["experiment", "date", "ratio", "p_value", "status"]


@dataclass(frozen=True)
class Design:
    """An unequal split that many experiments share: the control's `percent` of the users, beside so many `variants`."""

    variants: int
    percent: float


@dataclass(frozen=True)
class UsualSplits:
    """How a history splits users where it states no plan.

    Attributes:
        even: Whether most splits are equal, or a design.
        round: Whether nearly all are equal, a design or round, such as 80:20, so that any other is faulty.
    """

    even: bool = True
    round: bool = False
    designs: list[Design] = field(default_factory=list)


def check_splits(table: pd.DataFrame, mode: str, usual: UsualSplits | None = None) -> tuple[pd.DataFrame, UsualSplits]:
    """A chi-square test over each experiment's arms, on the metric that counts the most users.

    `table` has `experiment`, `metric`, `date`, `control_n`, `treatment_n`, `planned_share` and `holdback`.
    The result has one row for each experiment with counts. Its `ratio` is the fullest arm over the emptiest, relative
    to the plan. Its `status` is `passed` or `failed`, or else `unchecked` or `unusual` with a `p_value` of NaN.

    Under `auto`, an experiment with no plan passes if its split is equal. It is unchecked if its split is round, or
    is a design that many experiments share, or if it is a holdback. Any other split fails if it narrowly misses an
    equal one, or if such splits are rare. Where they are common, as ramp-ups make them, a wide one is only `unusual`.
    What is `usual` is learnt from these experiments unless it is given, and is returned too.
    """
    table = table.assign(control_n=table.get("split_n", table["control_n"]))
    table = _past_the_ramps(table) if "checked_control_n" in table else table
    counted = table[(table["control_n"] >= 1) & (table["treatment_n"] >= 1)]
    counted = counted[np.isfinite(counted["control_n"] + counted["treatment_n"])]
    if counted.empty:
        kinds = {"date": "datetime64[us]", "ratio": "float64", "p_value": "float64"}
        return pd.DataFrame(columns=_COLUMNS).astype(kinds), usual or UsualSplits()
    arms = _fullest_metric(counted)
    test = arms.groupby("experiment", observed=True).ngroup()
    planned = within(arms["planned_share"].notna(), "all", test) & (mode != "equal")
    result = _against_plan(arms, test, planned)
    has_plan = planned.groupby(test).first()
    unplanned = ~has_plan & ~arms["holdback"].groupby(test).any()
    checked = (has_plan | unplanned) & (mode != "none")
    otherwise = pd.Series("unchecked", result.index)
    if mode == "auto":
        judged, unexplained, usual = _against_usual(arms, test, result, unplanned, usual)
        checked = has_plan | judged
        otherwise = otherwise.mask(unexplained, "unusual")
    about = arms.groupby(test).agg(experiment=("experiment", "first"), date=("date", "min"))
    found = about.assign(
        experiment=about["experiment"].astype(str),
        ratio=result["ratio"],
        p_value=result["p_value"].where(checked),
        status=np.where(checked, np.where(result["p_value"] >= SPLIT_LEVEL, "passed", "failed"), otherwise),
    )
    return found.reset_index(drop=True), usual or UsualSplits()


def _past_the_ramps(table: pd.DataFrame) -> pd.DataFrame:
    """With each ramp's users cut to the one phase that is left to check, on the metrics that show its stages."""
    ramped = table["checked_control_n"].notna()
    shows = within(ramped, "any", table["experiment"], table["metric"])
    has_ramp = within(ramped, "any", table["experiment"])
    names = ("control_n", "treatment_n", "planned_share")
    return table.assign(**{name: table[f"checked_{name}"].fillna(table[name]) for name in names})[shows | ~has_ramp]


def _fullest_metric(table: pd.DataFrame) -> pd.DataFrame:
    """A metric can count only some users, such as buyers, and a real effect then unbalances it."""
    users = table["control_n"] + table["treatment_n"]
    pair = table.groupby(["experiment", "metric"], observed=True).ngroup()
    experiment = group(table, ["experiment"])
    total = within(users, "sum", pair)
    fullest = pair.where(total == within(total, "max", experiment))
    return table[pair == within(fullest, "min", experiment)]


def _against_plan(arms: pd.DataFrame, test: pd.Series, planned: pd.Series) -> pd.DataFrame:
    """Test each experiment against its plan where it is `planned`, or else against an equal split."""
    share = arms["planned_share"].where(planned, 0.5)
    odds = share / (1 - share)
    of_the_pair = _chi_square(arms, test, odds)
    if not planned.any():
        return of_the_pair
    # With several variants, a share may be of the pair or of the whole experiment. Either may fit.
    rest = 1 - within(share, "sum", test)
    of_the_whole = _chi_square(arms, test, (share / rest).where(planned & (rest > 0), odds))
    return of_the_pair.mask(of_the_whole["p_value"] > of_the_pair["p_value"], of_the_whole)


def _against_usual(
    arms: pd.DataFrame, test: pd.Series, result: pd.DataFrame, unplanned: pd.Series, usual: UsualSplits | None
) -> tuple[pd.Series, pd.Series, UsualSplits]:
    """The `unplanned` experiments to test for an equal split, those that fit no likely plan, and what is `usual`."""
    equal = result["p_value"] >= SPLIT_LEVEL
    shares = _control_shares(arms, test)
    near = _near(result)
    designs = usual.designs if usual else _designs(shares[unplanned], equal[unplanned])
    off_design = unplanned & ~equal & ~_fit_any(shares, designs)
    unexplained = off_design & (near | ~_is_round(arms, test, shares["even"]))
    if usual is None:
        count, total = unexplained.sum(), unplanned.sum()
        is_rare = count < _FEWEST_IN_A_HABIT or count <= _RARE * total
        usual = UsualSplits(even=bool(2 * count < total or not total), round=bool(is_rare), designs=designs)
    judged = usual.even & ((unplanned & equal) | (unexplained & (near | usual.round)))
    return judged, unexplained, usual


def _chi_square(arms: pd.DataFrame, test: pd.Series, odds: pd.Series | float) -> pd.DataFrame:
    """Test each experiment, given each treatment's planned size as a multiple of the control's."""
    control, treatment = arms["control_n"], arms["treatment_n"]
    parts = pd.DataFrame(
        {
            "control": control,
            "treatment": treatment,
            "odds": odds,
            "square": treatment**2 / odds,
            "relative": treatment / odds / control,
            "pair": (treatment - odds * control) ** 2 / (odds * (control + treatment)),
        }
    ).groupby(test)
    total, low, high, variants = parts.sum(), parts.min(), parts.max(), parts.size()
    users = high["control"] + total["treatment"]
    statistic = (high["control"] ** 2 + total["square"]) * (1 + total["odds"]) / users - users
    # Variants with controls of their own are tested in pairs, with Bonferroni's correction.
    p_value = np.where(
        low["control"] == high["control"],
        special.chdtrc(variants, statistic.clip(lower=0)),
        np.minimum(1, variants * special.chdtrc(1, high["pair"])),
    )
    return pd.DataFrame(
        {
            "ratio": high["relative"].clip(lower=1) / low["relative"].clip(upper=1),
            "p_value": p_value,
            "smallest": np.minimum(low["control"], low["treatment"]),
        }
    )


def _near(result: pd.DataFrame) -> pd.Series:
    """Whether each split is clearly too near the one that it was tested against to be another design."""
    margin = CRITICAL_Z * np.sqrt(2 / result["smallest"])
    return pd.Series(np.log(result["ratio"]) + margin < np.log(_BY_DESIGN))


def _control_shares(arms: pd.DataFrame, test: pd.Series) -> pd.DataFrame:
    """For each experiment: its `variants`, whether they are `even`, and the control's `percent` with its `error`."""
    control = arms["control_n"].groupby(test).max()
    users = control + arms["treatment_n"].groupby(test).sum()
    return pd.DataFrame(
        {
            "variants": test.groupby(test).size(),
            "even": _evenly(arms["treatment_n"], test),
            "percent": 100 * control / users,
            "error": 100 * np.sqrt(control * (users - control) / users**3),
        }
    )


def _fit(shares: pd.DataFrame, variants: int, percent: float) -> pd.Series:
    within_noise = (shares["percent"] - percent).abs() < CRITICAL_Z * shares["error"]
    return (shares["variants"] == variants) & shares["even"] & within_noise


def _fit_any(shares: pd.DataFrame, designs: list[Design]) -> pd.Series:
    fits = pd.Series(False, shares.index)
    for design in designs:
        fits |= _fit(shares, design.variants, design.percent)
    return fits


def _is_round(arms: pd.DataFrame, test: pd.Series, even: pd.Series) -> pd.Series:
    """Whether every arm has a round share, of its pair or of all users. `even` treatments may divide what is left."""

    def all_round(part: pd.Series, whole: pd.Series) -> pd.Series:
        share = part / whole
        miss = np.abs(share.to_numpy()[:, None] - _LIKELY_PLANS).min(axis=1)
        return pd.Series(miss < CRITICAL_Z * np.sqrt(share * (1 - share) / whole)).groupby(test).all()

    control, treatment = arms["control_n"], arms["treatment_n"]
    users = control + within(treatment, "sum", test)
    of_the_whole = all_round(control, users) & (even | all_round(treatment, users))
    return of_the_whole | all_round(control, control + treatment)


def _designs(shares: pd.DataFrame, equal: pd.Series) -> list[Design]:
    """A design gives the control a whole percentage of the users, in many experiments.

    Faults scatter, and plans do not. So four experiments or more must fit one such share, and far outnumber
    those that miss it narrowly. One bug can still cost several experiments the same users, so a share that people
    seldom plan needs more: see `_needed`.
    """
    designs = []
    for variants in shares.loc[~equal, "variants"].unique():
        peers = shares[(shares["variants"] == variants) & ~equal]
        for percent in peers["percent"].round().clip(1, 99).unique():
            miss, fits = (peers["percent"] - percent).abs(), _fit(peers, variants, percent)
            enough = max(
                _FEWEST_IN_A_HABIT, 3 * (~fits & (miss < 2.5)).sum(), _needed(percent, variants, shares["variants"])
            )
            statistic = ((miss / peers["error"])[fits] ** 2).sum()
            if fits.sum() >= enough and special.chdtrc(fits.sum(), statistic) >= SPLIT_LEVEL:
                designs.append(Design(int(variants), float(percent)))
    return designs


def _needed(percent: float, count: int, variants: pd.Series) -> float:
    """How many of the experiments must give the control this percentage, beside `count` variants, to show a plan."""
    if percent % 5 == 0:
        return 0
    if percent == 100 - count * (100 // (count + 1)):  # An equal split in whole percentages, such as 34:33:33.
        return float((variants == count).sum() / 4)
    return max(10, len(variants) / 3)


def _evenly(users: pd.Series, test: pd.Series) -> pd.Series:
    """Whether each experiment's treatments are of one size."""
    expected = within(users, "mean", test)
    statistic = ((users - expected) ** 2 / expected).groupby(test).sum()
    uneven = pd.Series(special.chdtrc(users.groupby(test).size() - 1, statistic) < SPLIT_LEVEL)
    return ~uneven | (statistic == 0)


@dataclass(frozen=True, repr=False)
class Splits(Displayed):
    """How many experiments `passed` the sample-ratio check, `failed` it or went `unchecked`, and in which `periods`."""

    verdict: Literal["no_counts", "unchecked", "passed", "failed", "bunched"]
    passed: int
    failed: int
    unchecked: int
    periods: Table

    @property
    def raised(self) -> pd.DataFrame:
        """The periods with clearly more failures than usual."""
        return self.periods[self.periods["raised"]]


def summarise_splits(split: pd.DataFrame) -> Splits:
    """Count the statuses that `check_splits` gave."""
    passed, failed = (int((split["status"] == status).sum()) for status in ("passed", "failed"))
    unchecked = len(split) - passed - failed
    periods = failures_by_period(split)
    if failed:
        return Splits("bunched" if periods["raised"].any() else "failed", passed, failed, unchecked, periods)
    return Splits("passed" if passed else "unchecked" if unchecked else "no_counts", passed, failed, unchecked, periods)


def failures_by_period(split: pd.DataFrame) -> pd.DataFrame:
    """For each month, or each quarter of a long history: `start`, `end`, `checked`, `failed` and `raised`.

    A period is raised if it has clearly more failures than 5% or twice the median period's rate would give.
    """
    dated = split[split["status"].isin(["passed", "failed"]) & split["date"].notna()]
    long = len(dated) and (dated["date"].max() - dated["date"].min()).days > 6 * 365
    groups = (dated["status"] == "failed").groupby(dated["date"].dt.to_period("Q" if long else "M"))
    table = pd.DataFrame({"checked": groups.size(), "failed": groups.sum()})
    periods = pd.PeriodIndex(table.index)
    usual = min(max(2 * (table["failed"] / table["checked"]).median(), 0.05), 0.5) if len(table) else 0.05
    raised = special.bdtrc(table["failed"] - 1, table["checked"], usual) < 1e-3
    table = table.assign(start=periods.start_time, end=periods.end_time.normalize(), raised=raised)
    return table.reset_index(drop=True)
