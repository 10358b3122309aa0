"""Tests whose split changed while they ran, as in a ramp-up from 10:90 to 50:50.

Their arms hold different mixes of early and late users, so the totals differ wherever the baseline moved. A *stage*
is a part of the users, or those who came between two snapshots. The arms are compared within each stage `s`:

    h_s = n_c·n_t / (n_c + n_t)        mean = Σ h_s·mean_s / Σ h_s        se² = variance / Σ h_s

A *phase* is a run of stages with one split.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from abtails.data.read.frames import column, series, variant_counts, within
from abtails.data.read.layout import RESULT, SOURCE
from abtails.data.read.spread import arm_of
from abtails.parameters.columns import SIDES

SPLIT_LEVEL = 0.001
"""A split is not as planned, or not the same throughout, below this p-value."""
CRITICAL_Z = float(-special.ndtri(SPLIT_LEVEL / 2))
ROUND_SHARES = np.array([1, 2, *range(5, 100, 5), 100 / 3, 200 / 3, 98, 99]) / 100
"""The shares that people give an arm."""
# The odds from which one split is plainly not another.
_UNEVEN = 1.4
# The arms' shares of their users so far may differ by the first of these through late logging. The second is a change.
_SLIGHT, _PLAIN = 0.005, 0.02
# Past this z-score, the first stage and the later ones do not measure the same thing.
_DRIFT_Z = 5.0


class _Phase(NamedTuple):
    control: float
    treated: float
    plan: float
    stages: int = 1

    @property
    def share(self) -> float:
        return self.treated / (self.control + self.treated)

    @property
    def imbalance(self) -> float:
        return max(self.treated / self.control, self.control / self.treated)

    def fits(self, shares: np.ndarray) -> bool:
        error = np.sqrt(shares * (1 - shares) / (self.control + self.treated))
        return bool((np.abs(self.share - shares) < CRITICAL_Z * error).any())

    def plus(self, other: "_Phase") -> "_Phase":
        return _Phase(
            self.control + other.control, self.treated + other.treated, other.plan, self.stages + other.stages
        )


def with_stages(comparisons: pd.DataFrame, stages: pd.DataFrame) -> pd.DataFrame:
    """`comparisons`, with the columns of `_within_stages` where the split changed between their `stages`."""
    by = "part" if "part" in stages else "snapshot"
    keys = [*RESULT, "snapshot"] if by == "part" else RESULT
    if stages[by].nunique(dropna=False) == 1:
        return comparisons
    stages = stages.drop_duplicates([*keys, by])
    if not stages.duplicated(keys).any() or (by == "part" and "control_row" not in comparisons):
        return comparisons
    wanted = comparisons[keys].assign(comparison=comparisons.index, variants=variant_counts(comparisons))
    if "control_row" in comparisons:
        paired = _paired(wanted.assign(control=control_names(comparisons, stages)), stages, [*keys, by])
    else:
        sides = {**_users(stages, "control_", "control_"), **_users(stages, "treatment_", "treatment_")}
        paired = wanted.merge(stages[[*keys, by]].assign(planned_share=column(stages, "planned_share"), **sides))
    found = _within_stages(paired.sort_values(["comparison", by], ignore_index=True), cumulative=by == "snapshot")
    comparisons = comparisons.join(found)
    drifts = series(comparisons, "drifts") == 1
    return comparisons.assign(drifts=within(drifts, "any", comparisons["experiment"]))


def control_names(comparisons: pd.DataFrame, arms: pd.DataFrame) -> np.ndarray:
    """The `variant` of the row among `arms` that is each comparison's control."""
    controls = comparisons[["metric", "control_row", "control_origin"]].set_axis(["metric", *SOURCE], axis=1)
    return controls.merge(arms[["metric", *SOURCE, "variant"]], how="left")["variant"].to_numpy()


def _users(rows: pd.DataFrame, side: str, prefix: str) -> dict[str, np.ndarray]:
    users = arm_of(rows, side)
    return {prefix + "n": users.n, prefix + "mean": users.mean, prefix + "variance": users.variance}


def _paired(wanted: pd.DataFrame, arms: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    """Each stage of the `wanted` variants, beside the same stage of their `control`."""
    control, treated = (
        arms[keys].assign(**_users(arms, "", side), **{side + "plan": column(arms, "planned_share")}) for side in SIDES
    )
    control = wanted.merge(control.rename(columns={"variant": "control"}))
    paired = wanted.merge(treated).merge(control, how="outer").sort_values(["comparison", keys[-1]])
    if keys[-1] == "snapshot":
        paired = _from_the_variants_start(paired)
    paired = paired.fillna({"control_n": 0.0, "treatment_n": 0.0})
    return paired.assign(planned_share=paired["treatment_plan"] / (paired["treatment_plan"] + paired["control_plan"]))


@np.errstate(all="ignore")
def _from_the_variants_start(paired: pd.DataFrame) -> pd.DataFrame:
    """The snapshots that have both arms, and those before a variant that began late.

    One whose first snapshots are only missing from the file has as many users as the control when it appears.
    """
    comparison, both = paired["comparison"], paired["control_n"].notna() & paired["treatment_n"].notna()
    before = paired["control_n"].notna() & (both.groupby(comparison).cumsum() == 0)
    users = paired.loc[both, ["control_n", "treatment_n"]].groupby(comparison).first()
    earlier = paired.loc[before, "control_n"].groupby(comparison).last().reindex(users.index)
    new_controls = users["control_n"] - earlier
    from_new, from_all = (np.abs(np.log(users["treatment_n"] / n)) for n in (new_controls, users["control_n"]))
    late = from_new < from_all
    return paired[both | (before & comparison.isin(new_controls.index[late]))]


@np.errstate(all="ignore")
def _within_stages(stages: pd.DataFrame, *, cumulative: bool) -> pd.DataFrame:
    """What the stages say of each comparison whose split changed, indexed by `comparison`.

    Args:
        stages: In order, with `comparison`, its experiment's number of `variants`, the pair's `planned_share`, and
            each side's `n`, `mean` and `variance`.
        cumulative: Whether each row holds the users of those before it, as a snapshot does.

    Returns:
        The `staged_` means, variance and information that replace the totals'. For a ramp, the users and the plan of
        the phase that is left for the split check, as `checked_`, and whether it `drifts`.
    """
    stages = _increments(stages) if cumulative else stages
    stages = stages[stages["control_n"] + stages["treatment_n"] >= 1]
    stages = stages[_split_changes(stages)]
    plain_changes, checked = [], {}
    for comparison, own in stages.groupby("comparison"):
        counts = own[["control_n", "treatment_n", "planned_share"]].fillna(0.0).itertuples(index=False, name=None)
        plain, phase = _judged(tuple(counts), int(own["variants"].iloc[0]), cumulative)
        # Differences between snapshots are only as good as the counts, so a slight change is left to the totals.
        if plain or phase or not cumulative:
            plain_changes.append(comparison)
        if phase:
            checked[comparison] = phase.control, phase.treated, phase.plan or np.nan
    names = ["checked_control_n", "checked_treatment_n", "checked_planned_share"]
    ramps = pd.DataFrame(list(checked.values()), index=list(checked), columns=names, dtype=float)
    changed = stages[stages["comparison"].isin(plain_changes)]
    shared = changed[(changed["control_n"] >= 1) & (changed["treatment_n"] >= 1)]
    found = _compared(shared).reindex(plain_changes).join(ramps)
    drifts = _drifts(shared).reindex(found.index, fill_value=False) & cumulative
    never_together = ~found.index.isin(shared["comparison"])
    return found.assign(drifts=drifts | never_together)


def _increments(snapshots: pd.DataFrame) -> pd.DataFrame:
    """The users who came between snapshots. The variance stays that of all so far, since a difference's is noisy."""
    comparison, stages = snapshots["comparison"], snapshots.copy()
    for side in SIDES:
        totals = pd.DataFrame({"n": snapshots[side + "n"], "sum": snapshots[side + "n"] * snapshots[side + "mean"]})
        totals["sum"] = totals["sum"].mask(totals["n"] == 0, 0.0)
        added = totals - totals.groupby(comparison).shift(fill_value=0.0)
        stages[side + "n"], stages[side + "mean"] = added["n"], added["sum"] / added["n"]
    shrinks = within((stages["control_n"] < 0) | (stages["treatment_n"] < 0), "any", comparison)
    return stages[~shrinks]


def _split_changes(stages: pd.DataFrame) -> pd.Series:
    """Whether each row's comparison fails a chi-square test of one split in all its stages."""

    def total(values: pd.Series) -> pd.Series:
        return within(values, "sum", stages["comparison"])

    treated, users = stages["treatment_n"], stages["control_n"] + stages["treatment_n"]
    share = total(treated) / total(users)
    statistic = total((treated - share * users) ** 2 / (users * share * (1 - share)))
    freedom = total(pd.Series(1, stages.index)) - 1
    return pd.Series((freedom > 0) & (special.chdtrc(freedom, statistic) < SPLIT_LEVEL))


@lru_cache(maxsize=4096)
def _judged(
    counts: tuple[tuple[float, float, float], ...], variants: int, cumulative: bool
) -> tuple[bool, _Phase | None]:
    """Whether the split plainly changed, and the phase to check in place of the totals. A plan of 0 is unknown."""
    so_far = np.cumsum(counts, axis=0)[:, :2]
    mix_gap = np.abs(np.diff(so_far / so_far[-1])).max()
    if cumulative and mix_gap < _SLIGHT:
        return False, None
    stages = [_Phase(*each) for each in counts if min(each[:2]) >= 1]
    if not stages:
        return True, None
    phases = _phases(stages if cumulative else sorted(stages, key=lambda stage: stage.share))
    # An arm that began late or stopped early has stages with no users.
    paused = sum(phase.control + phase.treated for phase in phases) < 0.99 * sum(sum(each[:2]) for each in counts)
    if paused and len(phases) == 1:
        return True, phases[0]
    return bool(mix_gap >= _PLAIN), _phase_to_check(stages, phases, variants, cumulative)


def _phase_to_check(stages: list[_Phase], phases: list[_Phase], variants: int, cumulative: bool) -> _Phase | None:
    """For a ramp, the phase that its plan or a round share does not explain, or else the most even one.

    None if the change looks like no ramp, and the totals are to be checked.
    """
    steps = np.diff([phase.share for phase in phases])
    one_way = (steps > 0).all() or (steps < 0).all()
    has_plans = len({stage.plan for stage in stages}) > 1
    # A round share may be the pair's, or that of all the treatments together.
    round_shares = np.append(ROUND_SHARES, ROUND_SHARES / (ROUND_SHARES + variants * (1 - ROUND_SHARES)))
    planned = [phase for phase in phases if phase.fits(np.array([phase.plan]) if has_plans else round_shares)]
    # The split seldom changes just at a snapshot, so one stage may mix two splits. A first one near even is a fault.
    mixable = phases[int(phases[0].imbalance < _UNEVEN or has_plans) : -1] if cumulative and one_way else []
    mixed = [phase for phase in mixable if phase.stages == 1]
    unexplained = [phase for phase in phases if phase not in planned and phase not in mixed]
    is_ramp = any(phase.imbalance >= _UNEVEN for phase in planned + mixed)
    if not has_plans and (not is_ramp or any(phase.imbalance >= _UNEVEN for phase in unexplained)):
        return None
    if unexplained:
        return max(unexplained, key=lambda phase: phase.imbalance)
    return min(planned, key=lambda phase: phase.imbalance)


def _phases(stages: list[_Phase]) -> list[_Phase]:
    phases = stages[:1]
    for stage in stages[1:]:
        both = phases[-1].plus(stage)
        variance = both.share * (1 - both.share) * sum(1 / (x.control + x.treated) for x in (phases[-1], stage))
        # Many stages are tested in turn, so the bar is higher than for one.
        alike = (stage.share - phases[-1].share) ** 2 < special.chdtri(1, SPLIT_LEVEL / len(stages)) * variance
        if alike and stage.plan == phases[-1].plan:
            phases[-1] = both
        else:
            phases.append(stage)
    return phases


def _information(stages: pd.DataFrame) -> pd.Series:
    return 1 / (1 / stages["control_n"] + 1 / stages["treatment_n"])


def _variance(stages: pd.DataFrame) -> pd.Series:
    users = stages["control_n"] + stages["treatment_n"]
    return pd.Series(sum(stages[side + "n"] * stages[side + "variance"] for side in SIDES) / users)


def _compared(stages: pd.DataFrame) -> pd.DataFrame:
    values = stages[["control_mean", "treatment_mean"]].assign(variance=_variance(stages))
    known = values.notna().all(axis=1)
    information = _information(stages).where(known, 0.0)
    total = information.groupby(stages["comparison"]).sum()
    means = values.mul(information, axis=0).groupby(stages["comparison"]).sum().div(total, axis=0)
    return means.assign(information=total.where(total > 0)).add_prefix("staged_")


def _drifts(stages: pd.DataFrame) -> pd.Series:
    """Whether the first stage's difference is far from the later ones'.

    So it is where early users go on adding to the metric: that is counted to the later users, and most of it to the
    arm that began larger. Snapshots cannot part the two.
    """
    is_first = ~stages["comparison"].duplicated()
    first, later = _compared(stages[is_first]), _compared(stages[~is_first])
    differences = [each["staged_treatment_mean"] - each["staged_control_mean"] for each in (first, later)]
    variances = [each["staged_variance"] / each["staged_information"] for each in (first, later)]
    return (differences[0] - differences[1]) ** 2 > _DRIFT_Z**2 * (variances[0] + variances[1])
