"""From the rows read to one row for each comparison and metric, counting every row that goes."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pandas as pd

from abtails.data.read import ramps
from abtails.data.read.control import (
    Control,
    against_others,
    called_control,
    control_names,
    labelled_control,
    rank_controls,
    usual_control,
)
from abtails.data.read.frames import column, group, series, variant_counts, within
from abtails.data.read.layout import OFFLINE, RESULT, SEGMENT, SOURCE, STATSIG_TOTAL
from abtails.data.read.names import called, matching, require_known
from abtails.data.read.rows import Rows
from abtails.data.read.sheet import UndecidedError
from abtails.data.read.spread import arm_of
from abtails.data.read.status import with_progress
from abtails.data.read.totals import total_arms, total_comparisons, total_experiments, total_parts
from abtails.errors import InputError
from abtails.parameters.columns import ARM, OF_THE_EXPERIMENT, RATIO, SIDES, TAG
from abtails.parameters.data import FIRST, DataParameters, FilterParameters

_MOMENT = ["metric", "experiment", "snapshot"]
_SNAPSHOT = [*RESULT, "snapshot"]
_LABELS = {
    "total_row": "Totals of other rows",
    "not_in_yet": "Results that were not in yet",
    "metric_slice": "Slices of a metric",
    "other_segment": "Other segments of the same comparison",
    "other_pair": "Comparisons with an arm that is not the control",
    "duplicate": "Exact duplicates",
    "superseded": "Earlier snapshots of the same comparison",
    "within_total": "Parts of an arm's users, whose total was used",
    "added_up": "Further parts of an arm's users, which were added up",
    "stray_arm": "Stray arms, with next to no users",
    "holdout_arm": "Holdout arms, beside a control and a treatment",
    "lone_arm": "Arms with nothing to compare them with",
    "control_arm": "Control arms",
}
_HOLDOUT = r"(?!no[nt]? )(?:.* )?hold(?:out|back)s?(?: .*)?|(?:global )?hold (?:out|back)(?: group)?(?: \d+)*"
_PLACEHOLDER = "undefined|null|nan|n a|na|not set|unknown|unassigned|blank|other|multiple(?: exposures?)?|"


class Step(NamedTuple):
    """Rows that went for one reason."""

    reason: str
    label: str
    rows: int


@dataclass
class _Funnel:
    """The rows that are left, and the count of those that went."""

    frame: pd.DataFrame
    steps: dict[str, Step] = field(default_factory=dict)

    def drop(self, gone: pd.Series, reason: str) -> None:
        if gone.any():
            self.replace(self.frame[~gone.astype(bool)], reason)

    def replace(self, fewer: pd.DataFrame, reason: str, note: str = "") -> None:
        if count := len(self.frame) - len(fewer):
            earlier = self.steps[reason].rows if reason in self.steps else 0
            self.steps[reason] = Step(reason, _LABELS[reason] + note, earlier + count)
        self.frame = fewer


def to_comparisons(
    rows: Rows, settings: DataParameters, *, partial: bool = False
) -> tuple[pd.DataFrame, list[Step], pd.DataFrame]:
    """Reduce `rows`, say what went, and give the rows of every snapshot or part.

    Rows outside the segment that `filters` chooses stay, marked as `unwanted`, unless they
    are one segment among several of the same comparison. Arms come back as `control_` and `treatment_`
    columns, with the control's place in `control_row` and `control_origin`. `running` is the same on all the
    rows of an experiment.
    """
    funnel = _Funnel(rows.frame.assign(unwanted=_outside_segment(rows.frame, settings.filters, partial)))
    _drop_non_results(rows, funnel)
    _drop_other_segments(funnel)
    funnel.frame = _with_snapshots(rows, funnel.frame)
    funnel.frame = with_progress(funnel.frame, settings, weekly=partial, stored=rows.stored)
    reduce = _reduce_arms if rows.shape == "arms" else _reduce_estimates
    stages = reduce(rows, funnel, settings.control)
    frame = funnel.frame.sort_values(RESULT, ignore_index=True)
    if rows.shape != "effects":
        frame = ramps.with_stages(frame, stages)
    return frame, list(funnel.steps.values()), stages


def _outside_segment(frame: pd.DataFrame, filters: FilterParameters, partial: bool) -> pd.Series:
    """The rows that `keep` and `drop` reject."""
    unwanted = pd.Series(False, index=frame.index)
    for key, conditions in (("keep", filters.keep), ("drop", filters.drop)):
        for name, values in conditions.items():
            if SEGMENT + name in frame:
                cells = frame[SEGMENT + name]
                if not partial:
                    require_known(f"filters.{key}.{name}", values, list(cells.unique()))
                unwanted |= cells.isin(values) == (key == "drop")
    return unwanted


def _drop_non_results(rows: Rows, funnel: _Funnel) -> None:
    if "is_total" in funnel.frame:
        funnel.drop(funnel.frame["is_total"] == 1, "total_row")
    if rows.stored:
        frame = funnel.frame
        funnel.drop(frame["effect"].isna() & frame["se"].isna() & (frame["excluded_by"] == ""), "not_in_yet")
    if "slice" in funnel.frame:
        funnel.drop(~funnel.frame["slice"].isin([STATSIG_TOTAL, ""]), "metric_slice")


def _drop_other_segments(funnel: _Funnel) -> None:
    frame = funnel.frame
    if frame["unwanted"].any():
        result = group(frame, RESULT)
        segment = group(frame, [name for name in frame.columns if name.startswith(SEGMENT)])
        gone = frame["unwanted"] & (within(segment, "nunique", result) > 1)
        if "part" in frame:
            # A total still holds the users of a part that a filter took.
            part_gone = within(gone, "all", result, frame["part"])
            funnel.frame = frame.assign(lost_a_part=within(part_gone, "any", result))
        funnel.drop(gone, "other_segment")
    if funnel.frame.empty:
        raise InputError("No row is left once other segments and slices are set aside. Check `filters`.")


def _with_snapshots(rows: Rows, frame: pd.DataFrame) -> pd.DataFrame:
    if "snapshot" not in frame:
        return frame.assign(snapshot=0.0)
    blank = frame["snapshot"].isna()
    if blank.any():
        unclear = blank & within(~blank, "any", group(frame, RESULT))
        problem = "the snapshot is empty, but other rows of this comparison have one, so the last cannot be told."
        rows.refuse_any(frame[unclear], "snapshot", f"{problem} Fill it in.")
    return frame.assign(snapshot=frame["snapshot"].fillna(0.0))


def _reduce_arms(rows: Rows, funnel: _Funnel, control: Control) -> pd.DataFrame:
    """Returns the rows of each stage: the parts of the last snapshot, or with no parts all the snapshots."""
    if not rows.has("variant"):
        control = _number_arms(rows, funnel, control)
    stages = funnel.frame
    # Arms that ran on stay for now, since a variant that stopped early meets the control as it stood then.
    current = _latest(funnel.frame)
    funnel.drop(~within(current, "any", group(funnel.frame, _MOMENT)), "superseded")
    funnel.drop(_duplicates(rows, funnel.frame, by_part=True), "duplicate")
    if "part" in funnel.frame:
        _choose_parts_or_total(funnel, can_pool=True)
        stages = funnel.frame
        _pool_parts(funnel)
    _drop_false_arms(funnel, control)
    blank = funnel.frame[funnel.frame["variant"] == ""]
    rows.refuse_any(blank, "variant", "the variant is empty. Fill it in on every row.")
    _pair_arms(funnel, control, current)
    return stages


def _reduce_estimates(rows: Rows, funnel: _Funnel, control: Control) -> pd.DataFrame:
    """For the shapes in which a row is already a comparison. Returns the rows of all the snapshots."""
    if "compared_with" in funnel.frame:
        funnel.drop(against_others(funnel.frame, control), "other_pair")
    stages = funnel.frame
    funnel.drop(~_latest(funnel.frame), "superseded")
    if "part" in funnel.frame:
        funnel.drop(_duplicates(rows, funnel.frame, by_part=True), "duplicate")
        _choose_parts_or_total(funnel, can_pool=False)
    funnel.drop(_duplicates(rows, funnel.frame, by_part=False), "duplicate")
    if rows.stored:
        return stages
    if rows.shape == "comparisons":
        _drop_total_experiments(funnel, "treatment_")
    funnel.drop(total_comparisons(funnel.frame), "total_row")
    twin = called(funnel.frame["variant"], r"(?:control|ctrl)(?: group)? (?:\d+|[a-z])")
    funnel.frame = funnel.frame.assign(aa=np.where(twin, 1.0, column(funnel.frame, "aa")))
    funnel.drop(_control_rows(rows, funnel.frame, control), "control_arm")
    if funnel.frame.empty:
        raise InputError("Every row is a control arm, so there is nothing to compare.")
    funnel.drop(_holdouts(funnel.frame, funnel.frame["aa"] != 1), "holdout_arm")
    return stages


def _latest(frame: pd.DataFrame) -> pd.Series:
    """The rows of each result's last snapshot."""
    snapshot = frame["snapshot"]
    if snapshot.min() == snapshot.max():
        return snapshot.notna()
    return snapshot == within(snapshot, "max", group(frame, RESULT))


def _duplicates(rows: Rows, frame: pd.DataFrame, *, by_part: bool) -> pd.Series:
    """Which rows repeat an earlier one. Rows that share a key and differ are refused."""
    key = group(frame, [*_SNAPSHOT, "part"] if by_part and "part" in frame else _SNAPSHOT)
    shared = frame[key.duplicated(keep=False)]
    exact = shared.drop(columns=SOURCE).duplicated()
    distinct = key.loc[shared.index[~exact]]
    if distinct.duplicated().any():
        pair = frame.loc[distinct.index[distinct == distinct[distinct.duplicated()].iloc[0]][:2]]
        differing = next(name for name, cells in pair.drop(columns=SOURCE).items() if cells.nunique(False) > 1)
        one, other = pair.iloc[0], pair.iloc[1]
        what = ", ".join(f"{name} {one[name]!r}" for name in ("experiment", "variant", "metric") if rows.has(name))
        raise InputError(
            f"{rows.place(one)} and {rows.place(other).replace('Row', 'row', 1)} are both {what}, but "
            f"differ in column {rows.their_names(str(differing))[other['origin']]!r}. Remove one; or, if they "
            "are different variants, metrics or snapshots, name that column under `columns`; or pick one "
            "segment with `filters.keep`."
        )
    return exact.reindex(frame.index, fill_value=False)


def _number_arms(rows: Rows, funnel: _Funnel, control: Control) -> Control:
    """Name each arm by its position, and return what that makes of the choice of control."""
    funnel.drop(_repeated_experiments(funnel.frame), "duplicate")
    if control != FIRST:
        _refuse_restarts(rows, funnel.frame)
    position = funnel.frame.groupby(_MOMENT, observed=True).cumcount()
    funnel.frame = funnel.frame.assign(variant=position.astype(str).astype("category"))
    return control or FIRST


def _repeated_experiments(frame: pd.DataFrame) -> pd.Series:
    """Copies among unnamed arms. Two arms can tie by chance, so only a whole repeated experiment counts."""
    same = group(frame, [name for name in frame.columns if name not in SOURCE])
    test = group(frame, _MOMENT)
    copies = within(same, "size", same)
    times = within(copies, "min", test)
    return (within(same, "nunique", test) > 1) & (same.groupby(same).cumcount() >= copies / times)


def _refuse_restarts(rows: Rows, frame: pd.DataFrame) -> None:
    """With no names for the arms, a second run's control would pass for a treatment of the first run."""
    if "date" not in frame:
        return
    test, day = group(frame, _MOMENT), frame["date"].dt.normalize()
    span = within(day, "max", test) - within(day, "min", test)
    in_sets = within(within(test, "size", test, day) > 1, "all", test)
    apart = (span > pd.Timedelta(days=7)) & (within(test, "size", test) > 2)
    for index, row in frame[(span > pd.Timedelta(0)) & (in_sets | apart)].head(1).iterrows():
        days = sorted({f"{each:%Y-%m-%d}" for each in day[test == test.at[index]].dropna()})
        raise UndecidedError(
            f"{rows.place(row)}: experiment {row['experiment']!r} has arms dated {' and '.join(days[:5])}, so it "
            "seems to have run more than once. Give each run its own name, or map the date as the `snapshot` "
            "if the rows are cumulative. If they are all arms of one test, write `control: {otherwise: first}`.",
            "control",
            FIRST,
        )


def _choose_parts_or_total(funnel: _Funnel, *, can_pool: bool) -> None:
    """Keep the parts if they make up their total in every arm. If they overlap or fall short, keep the total."""
    frame = funnel.frame
    arm = group(frame, _SNAPSHOT)
    is_total, times = total_parts(frame, arm)
    if not is_total.any():
        return
    made_up = (times == 1) | ((times < 1) & frame.get("lost_a_part", False))
    parts_serve = within(made_up | ~is_total, "all", group(frame, _MOMENT)) & can_pool
    # Each breakdown may bring a total of its own.
    further = is_total & (is_total.groupby(arm).cumsum() > 1)
    inside = ~is_total & within(is_total, "any", arm) & ~parts_serve
    funnel.drop((is_total & parts_serve) | further, "total_row")
    funnel.drop(inside.loc[funnel.frame.index], "within_total")


def _pool_parts(funnel: _Funnel) -> None:
    """Leave one row for each arm and snapshot."""
    n, arm = funnel.frame["n"], group(funnel.frame, _SNAPSHOT)
    funnel.drop((n == 0) & (within(n, "max", arm) > 0), "added_up")
    funnel.replace(_pool(funnel.frame, arm.loc[funnel.frame.index]), "added_up")


def _pool(frame: pd.DataFrame, group: pd.Series) -> pd.DataFrame:
    """The first row of each group, describing the users of all its rows. One bad row spoils its group."""
    several = group.duplicated(keep=False)
    pooled = frame[~group.duplicated()].copy()
    if not several.any():
        return pooled
    parts, by = frame[several], group[several]
    n, mean, variance, binary = (pd.Series(values, parts.index) for values in arm_of(parts))

    def total(values: pd.Series) -> pd.Series:
        return within(values, "sum", by).mask(within(values.isna(), "any", by))

    users = total(n.where(n >= 1))
    centre = total(n * mean.mask(binary & ~mean.between(0, 1))) / users
    squares = total((n - 1) * variance.where(variance >= 0) + n * (mean - centre) ** 2)
    binary = within(binary, "all", by)
    merged = {"n": users, "mean": centre, "rate": centre.where(binary), "variance": squares.mask(binary) / (users - 1)}
    if "denominator_sum" in parts:
        # A ratio's parts weigh as their denominators do, so its sums are added up instead.
        merged |= {name: total(parts[name].where(parts["denominator_sum"].notna())) for name in RATIO}
    at = pooled.index.intersection(parts.index)
    pooled.loc[at, [name for name in ARM if name in pooled]] = np.nan
    for name, values in merged.items():
        pooled.loc[at, name] = values
    return pooled


def _drop_false_arms(funnel: _Funnel, control: Control) -> None:
    frame = funnel.frame
    usual = matching(frame["variant"], usual_control)
    may_be_control = (
        usual | called_control(frame["variant"], control_names(control)) | (frame.get("is_control", 0) == 1)
    )
    funnel.drop(total_arms(frame, group(frame, _MOMENT), may_be_control), "total_row")
    _drop_total_experiments(funnel, "")
    funnel.drop(_strays(funnel.frame, group(funnel.frame, _MOMENT)), "stray_arm")


def _drop_total_experiments(funnel: _Funnel, side: str) -> None:
    funnel.drop(total_experiments(funnel.frame, group(funnel.frame, ["metric", "variant"]), side), "total_row")


def _strays(frame: pd.DataFrame, moment: pd.Series) -> pd.Series:
    """The few users that logging put in an arm of their own, beside two real arms or more."""
    n = frame["n"]
    share = n / within(n, "max", moment)
    stray = ((share < 0.02) & n.between(1, 200)) | (called(frame["variant"], _PLACEHOLDER) & (share < 0.5))
    return stray & (within(~stray, "sum", moment) > 1)


def _holdouts(frame: pd.DataFrame, is_treatment: pd.Series) -> pd.Series:
    """Users who were kept out of a test of something else. An experiment that is itself a holdback keeps its arms."""
    held = is_treatment & called(frame["variant"], _HOLDOUT)
    if not held.any():
        return held
    tests_an_idea = within(is_treatment & ~held, "any", frame["experiment"])
    is_holdback = called(frame.loc[held, "experiment"], r".*hold ?(?:out|back)s?\b.*")
    return held & tests_an_idea & ~is_holdback.reindex(frame.index, fill_value=False)


def _pair_arms(funnel: _Funnel, control: Control, current: pd.Series) -> None:
    """Put each treatment's last snapshot, which `current` marks, beside its control's of the same time."""
    rank, by_position = rank_controls(funnel.frame, control)
    has_control = within(rank > 0, "any", funnel.frame["experiment"])
    funnel.drop(_holdouts(funnel.frame, has_control & (rank == 0)), "holdout_arm")

    moment = group(funnel.frame, _MOMENT)
    rank, stale = rank.loc[moment.index], ~current.loc[moment.index]
    awaited = within(~stale & (rank != 1), "any", moment)
    funnel.drop(stale & ~((rank > 0) & awaited), "superseded")

    moment, rank = moment.loc[funnel.frame.index], rank.loc[funnel.frame.index]
    alone = within(moment, "size", moment) == 1
    lone = alone & ((rank > 0) | (variant_counts(funnel.frame) == 1))
    funnel.drop(lone, "lone_arm")
    if funnel.frame.empty:
        raise InputError("No experiment has two arms for one metric, so there is nothing to compare.")

    note = f" (the first arm listed, in {by_position:,} of the experiments)" if by_position else ""
    funnel.replace(_pair(funnel.frame, rank[~lone], moment[~lone]), "control_arm", note)
    funnel.drop(~current.loc[funnel.frame.index], "superseded")


def _pair(frame: pd.DataFrame, rank: pd.Series, moment: pd.Series) -> pd.DataFrame:
    """Put each treatment beside all its controls together, and each further control beside the first.

    The control lends whatever describes the whole experiment. `split_n` is the size of the first alone.
    """
    controls = frame.loc[rank[rank > 0].sort_values(kind="stable").index]
    of = moment.loc[controls.index]
    leads = ~of.duplicated()
    compared = frame.drop(index=controls.index[leads])
    twin = rank.loc[compared.index] > 0
    lead, together = (
        rows.set_axis(pd.Index(of[leads])).reindex(pd.Index(moment.loc[compared.index])).set_axis(compared.index)
        for rows in (controls[leads], _pool(controls, of))
    )
    paired = compared.rename(columns={name: f"treatment_{name}" for name in ARM})
    for name in (*ARM, *SOURCE):
        if name in together:
            paired[f"control_{name}"] = together[name].mask(twin, lead.get(name, np.nan))
    for name in compared.columns:
        if name in OF_THE_EXPERIMENT or name.startswith(OFFLINE):
            paired[name] = paired[name].fillna(lead[name])
        elif name in ("area", "idea", "test_type") or name.startswith(TAG):
            paired[name] = paired[name].mask(paired[name] == "", lead[name].fillna(""))
    if "planned_share" in paired:
        paired["planned_share"] /= paired["planned_share"] + lead["planned_share"]
    if "shipped" in paired:
        paired["shipped"] = paired["shipped"].mask(twin & (paired["shipped"] == 1), 0.0)
    paired["unwanted"] |= np.equal(lead["unwanted"].to_numpy(dtype=float, na_value=0), 1)
    return paired.assign(aa=np.where(twin, 1.0, column(paired, "aa")), split_n=lead["n"])


def _control_rows(rows: Rows, frame: pd.DataFrame, control: Control) -> pd.Series:
    """A control's own rows among comparisons. One that shows an effect is a comparison the other way round."""
    marks = series(frame, "is_control")
    named = called_control(frame["variant"], control_names(control)) | labelled_control(frame["variant"])
    if rows.shape == "effects":
        itself = frame["effect"].fillna(0) == 0
    else:
        base, other = (arm_of(frame, side) for side in SIDES)
        itself = pd.Series((base.n == other.n) & (base.mean == other.mean), frame.index)
    # With an effect, "Control 2" is an A/A test, and "Original v2" may be a new design.
    numbered = called(frame["variant"], r".*\d.*") & ~frame["variant"].isin(control_names(control))
    surely = (marks == 1) | (named & ~numbered & (marks != 0))
    return ((named | surely) & itself) | (surely & (frame["aa"] != 1))
