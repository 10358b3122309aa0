"""How results move over a test's life, whether effects last, and what stopping early would have done."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

from abtails.advice.planning.replay import Replay, Shortened
from abtails.advice.weekly.stopping import WEEK, Stopping
from abtails.arrays import Z95, Estimate, Flags
from abtails.errors import Withheld
from abtails.estimators.display import Displayed
from abtails.estimators.effects.comparisons import Comparisons
from abtails.estimators.time.fading import Direction, Fading, directions
from abtails.estimators.time.looks import FEWEST_TESTS, by_metric, looks_of, thin_looks

NO_SNAPSHOTS = Withheld(
    f"The data has interim results for fewer than {FEWEST_TESTS} finished experiments.",
    "Weekly results, marked in a column `snapshot`, would show whether effects fade and how soon a test can stop. "
    "Without them, totals assume that every effect lasts.",
)
SHARES = (0.1, 0.25, 0.5, 0.75)
# The replay takes about so many variants, in whole ideas.
_MOST_REPLAYED = 600
# A cut is left out if it passes its share of the days by this much, for want of snapshots so early.
_NEARLY = 0.15

OnGoal = Literal["lasting", "as_measured", "may_fade"]


@dataclass(frozen=True)
class Life:
    """One metric's results over their tests' lives.

    Attributes:
        verdict: Whether effects clearly `fade` or `grow`.
        shares: Points in a test's length, and `sizes` the results then, over the final ones that are significant.
        lasts: The share of the first week's effect that lasts, if effects fade.
        dips: Whether what fades is on average a loss.
    """

    verdict: Direction
    experiments: int
    shares: list[float]
    sizes: list[Estimate]
    lasts: Estimate | None
    dips: bool


@dataclass(frozen=True, repr=False)
class Duration(Displayed):
    """What a history's snapshots show.

    Attributes:
        verdict: `fades` if any metric's effects clearly do, or else `grows` if any do that. It is `cannot_tell` if
            tests ended on their results throughout the history.
        goal: Whether the goal's totals are its `lasting` effects, or are `as_measured` since it does not clearly fade,
            or `may_fade` since it has no snapshots and other metrics fade.
        set_aside: The experiments of a stretch in which tests ended on their results, and so show no fair trend.
        days: A usual test's, and `growth` the power of the days by which users accumulate.
        half_life: The days in which the part that fades halves.
        replayed: On how many experiments `weekly` asks `score` every week, and `cut` ends every test at a share of it.
    """

    verdict: Direction | Literal["cannot_tell"]
    goal: OnGoal
    metrics: dict[str, Life]
    set_aside: int
    days: float
    growth: float
    half_life: Estimate | None
    replayed: int
    weekly: Shortened
    cut: list[tuple[float, Shortened]]


def describe_duration(
    stopping: Stopping,
    finished: Comparisons,
    fixed: Flags,
    snapshots: pd.DataFrame,
    fading: Fading | None,
    rng: np.random.Generator,
) -> Duration:
    """`snapshots` is `History.looks`. The `fixed` comparisons ran for a time that did not follow their results."""
    looks, course = looks_of(finished[fixed], snapshots), stopping.course
    verdicts, own = directions(thin_looks(looks)), by_metric(looks)
    replayed = finished[fixed] if verdicts else finished
    replayed = replayed[np.unique(looks_of(replayed, snapshots)["comparison"])]
    replayed = replayed[replayed.sample(_MOST_REPLAYED, rng)]
    replay = Replay(stopping, replayed, looks_of(replayed, snapshots))
    on_goal: OnGoal = "lasting" if verdicts.get(stopping.policy.goal) == "fades" else "as_measured"
    verdict: Direction = "fades" if fading else "grows" if "grows" in verdicts.values() else "steady"
    cuts = [(share, replay.cut(share)) for share in SHARES[1:]]
    return Duration(
        verdict=verdict if verdicts else "cannot_tell",
        goal="may_fade" if fading and fading.unseen_goal else on_goal,
        metrics={m: _life(m, own[m], verdicts[m], fading) for m in finished.metrics if m in verdicts},
        set_aside=finished.about.loc[~fixed, "experiment"].nunique(),
        days=float(np.median(course.lengths)),
        growth=course.growth,
        half_life=Estimate.from_median(fading.pace * np.log(2)) if fading else None,
        replayed=replayed.about["experiment"].nunique(),
        weekly=replay.weekly(),
        cut=[(share, each) for share, each in cuts if each.days < share + _NEARLY],
    )


def _life(metric: str, looks: pd.DataFrame, verdict: Direction, fading: Fading | None) -> Life:
    looks = looks.assign(share=looks["days"] / looks["last_days"])
    looks = looks[(looks["share"] < 1) & (looks["se"] > 1.01 * looks["last_se"])]
    off = np.abs(looks["share"].to_numpy()[:, None] - SHARES)
    looks = looks.assign(point=off.argmin(axis=1), off=off.min(axis=1))
    looks = looks.sort_values("off", kind="stable").drop_duplicates(["series", "point"])

    shares, sizes = [], []
    for _, own in looks[(looks["last_effect"] / looks["last_se"]).abs() > Z95].groupby("point"):
        if own["test"].nunique() >= FEWEST_TESTS:
            early, final = (
                own[["effect", "last_effect"]].mul(np.sign(own["last_effect"]) / own["last_se"], axis=0).T.values
            )
            shares.append(float(own["share"].median()))
            sizes.append(Estimate.from_ratio(early, final, own["test"].to_numpy()))
    lasts, dips = None, False
    if fading and metric in fading.metrics:
        lasts = Estimate.from_median(fading.lasts(metric, WEEK))
        dips = Estimate.from_median(fading.metrics[metric].mean[:, 1]).sign < 0
    return Life(verdict, looks["test"].nunique(), shares, sizes, lasts, dips)
