"""The sample-ratio check: did each experiment's users fall into its arms as planned?"""

import numpy as np
import pandas as pd
from scipy.special import chdtrc, ndtri

THRESHOLD = 0.001
"""An experiment fails below this p-value."""

_BY_DESIGN = 1.5
_COLUMNS = ["experiment", "date", "ratio", "p_value", "status"]


def check_splits(table: pd.DataFrame, mode: str) -> pd.DataFrame:
    """A chi-square test over each experiment's arms, on the metric that counts the most users.

    `table` has `experiment`, `metric`, `date`, `control_n`, `treatment_n`, `planned_share` and `holdback`.
    The result has one row for each experiment with counts. Its `ratio` is the fullest arm over the emptiest, relative
    to the plan, and its `p_value` is NaN where the status is `unchecked`.

    Under `auto`, an experiment with no plan is tested for equality only if most such experiments pass that
    test or share a design, and fails only if its ratio is clearly under 1.5: 60:40 and beyond is taken for a design.
    So is a smaller imbalance that many experiments share, and any split of a holdback.
    """
    table = table.assign(control_n=table.get("split_n", table["control_n"]))
    counted = table[(table["control_n"] >= 1) & (table["treatment_n"] >= 1)]
    counted = counted[np.isfinite(counted["control_n"] + counted["treatment_n"])]
    if counted.empty:
        return pd.DataFrame(columns=_COLUMNS).astype({"date": "datetime64[us]", "ratio": float, "p_value": float})
    arms = _fullest_metric(counted)
    test = arms.groupby("experiment", observed=True).ngroup()
    planned = arms["planned_share"].notna().groupby(test).transform("all") & (mode != "equal")
    share = arms["planned_share"].where(planned, 0.5)
    result = _chi_square(arms, test, share / (1 - share))
    if planned.any():
        # With several variants, a share may be of the pair or of the whole experiment. Either may fit.
        rest = 1 - share.groupby(test).transform("sum")
        whole = _chi_square(arms, test, (share / rest).where(planned & (rest > 0), share / (1 - share)))
        result = result.mask(whole["p_value"] > result["p_value"], whole)

    passed = result["p_value"] >= THRESHOLD
    checked = pd.Series(mode != "none", index=result.index)
    if mode == "auto":
        has_plan = planned.groupby(test).first()
        margin = -ndtri(THRESHOLD / 2) * np.sqrt(2 / result["smallest"])
        near_equal = passed | (np.log(result["ratio"]) + margin < np.log(_BY_DESIGN))
        free = ~has_plan & ~arms["holdback"].groupby(test).any()
        design = _shared_design(arms, test, free & ~passed)
        checked = has_plan | (free & ~design & near_equal & ((passed | design)[free].mean() > 0.5))
    else:
        checked &= (planned | ~arms["holdback"]).groupby(test).all()
    about = arms.groupby(test).agg(experiment=("experiment", "first"), date=("date", "min"))
    return about.assign(
        experiment=about["experiment"].astype(str),
        ratio=result["ratio"],
        p_value=result["p_value"].where(checked),
        status=np.where(checked, np.where(passed, "passed", "failed"), "unchecked"),
    ).reset_index(drop=True)


def _shared_design(arms: pd.DataFrame, test: pd.Series, unequal: pd.Series) -> pd.Series:
    """The `unequal` experiments that give the control a whole percentage of the users, as many others do.

    Faults scatter, and plans do not. So four experiments or more must fit one such share, and far outnumber
    those that miss it narrowly. One bug can still cost several experiments the same users, so a share that people
    seldom plan needs more: see `_needed`.
    """
    control = arms["control_n"].groupby(test).max()
    variants = test.groupby(test).size()
    users = control + arms["treatment_n"].groupby(test).sum()
    even = _evenly(arms["treatment_n"], test)
    share, error = control / users, np.sqrt(control * (users - control) / users**3)
    design = pd.Series(False, index=unequal.index)
    for count in variants[unequal].unique():
        peers = unequal & (variants == count)
        for percent in (100 * share[peers]).round().unique():
            miss = (share[peers] - percent / 100).abs()
            z = miss / error[peers]
            fits = (z < -ndtri(THRESHOLD / 2)) & even[peers]
            near = ~fits & (miss < 0.025)
            enough = max(4, 3 * near.sum(), _needed(percent, count, variants))
            if fits.sum() >= enough and chdtrc(fits.sum(), (z[fits] ** 2).sum()) >= THRESHOLD:
                design.loc[fits.index[fits]] = True
    return design


def _needed(percent: float, count: int, variants: pd.Series) -> float:
    """How many of the experiments must give the control this percentage, beside `count` variants, to show a plan."""
    if percent % 5 == 0:
        return 0
    if percent == 100 - count * (100 // (count + 1)):  # An equal split in whole percentages, such as 34:33:33.
        return float((variants == count).sum() / 4)
    return max(10, len(variants) / 3)


def _evenly(users: pd.Series, test: pd.Series) -> pd.Series:
    """Whether each experiment's treatments are of one size."""
    expected = users.groupby(test).transform("mean")
    statistic = ((users - expected) ** 2 / expected).groupby(test).sum()
    uneven = pd.Series(chdtrc(users.groupby(test).size() - 1, statistic) < THRESHOLD)
    return ~uneven | (statistic == 0)


def _fullest_metric(table: pd.DataFrame) -> pd.DataFrame:
    """A metric can count only some users, such as buyers, and a real effect then unbalances it."""
    users = table["control_n"] + table["treatment_n"]
    pair = table.groupby(["experiment", "metric"], observed=True).ngroup()
    experiment = table.groupby("experiment", observed=True).ngroup()
    total = users.groupby(pair).transform("sum")
    fullest = pair.where(total == total.groupby(experiment).transform("max"))
    return table[pair == fullest.groupby(experiment).transform("min")]


def _chi_square(arms: pd.DataFrame, test: pd.Series, odds: pd.Series) -> pd.DataFrame:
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
        chdtrc(variants, statistic.clip(lower=0)),
        np.minimum(1, variants * chdtrc(1, high["pair"])),
    )
    return pd.DataFrame(
        {
            "ratio": high["relative"].clip(lower=1) / low["relative"].clip(upper=1),
            "p_value": p_value,
            "smallest": np.minimum(low["control"], low["treatment"]),
        }
    )
