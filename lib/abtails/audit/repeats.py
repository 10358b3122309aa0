"""Experiments that are not a fresh idea: reruns of an earlier one, and holdbacks of many launches."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd
from scipy import special

from abtails.arrays import Z95, Flags


@dataclass(frozen=True)
class Reruns:
    """Ideas that were tested in several experiments.

    Attributes:
        verdict: `of_winners` if ideas that won at first were clearly the likelier to be run again.
        ideas: How many such ideas there are, and `experiments` how many experiments came after their first.
        won_first: How many of them had a significant win in that first experiment, on `metric`.
        metric: The metric whose wins go most with being run again.
    """

    verdict: Literal["unnamed", "none", "some", "of_winners"]
    ideas: int = 0
    experiments: int = 0
    won_first: int = 0
    metric: str | None = None


@dataclass(frozen=True)
class Holdbacks:
    """The experiments that measure many launches together, and so are neither an idea nor a launch."""

    verdict: Literal["none", "present"]
    experiments: list[str]


def is_rerun(rows: pd.DataFrame) -> Flags:
    """The rows whose idea was in an earlier experiment: by date, and then by name."""
    named = rows["idea"] != ""
    if not named.any():
        return np.zeros(len(rows), dtype=bool)
    ordered = rows.loc[named, ["idea", "date", "experiment"]].sort_values(["date", "experiment"])
    later = ordered["experiment"] != ordered.groupby("idea")["experiment"].transform("first")
    return later.reindex(rows.index, fill_value=False).to_numpy(bool)


def find_reruns(rows: pd.DataFrame, rerun: Flags) -> Reruns:
    if not rerun.any():
        return Reruns("none" if (rows["idea"] != "").any() else "unnamed")
    first, ideas = rows[~rerun], rows.loc[rerun, "idea"].unique()
    flags = pd.DataFrame({"won": first["effect"] > Z95 * first["se"], "again": first["idea"].isin(ideas)})
    flags = flags.groupby([first["metric"], first["experiment"]]).any()
    counts = flags.assign(both=flags["won"] & flags["again"], all=1).groupby(level="metric").sum()
    p_values = special.bdtrc(counts["both"] - 1, counts["again"], counts["won"] / counts["all"])
    metric = str(p_values.idxmin())
    won = first[(first["metric"] == metric) & (first["effect"] > Z95 * first["se"])]
    return Reruns(
        "of_winners" if p_values.min() * len(counts) < 0.025 else "some",
        len(ideas),
        rows.loc[rerun, "experiment"].nunique(),
        len(set(won["idea"]) & set(ideas)),
        metric,
    )


def find_holdbacks(table: pd.DataFrame) -> Holdbacks:
    names = sorted(set(table["experiment"][table["excluded_by"] == "holdback"]))
    return Holdbacks("present" if names else "none", names)
