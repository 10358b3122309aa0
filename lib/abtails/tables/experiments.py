"""Every variant of a history, as the columns of a searchable table."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from abtails.arrays import KEY, Estimate, Floats
from abtails.data.audit.validity import INVALID_BELOW
from abtails.errors import Withheld
from abtails.figures.results import STYLE
from abtails.tables.details import details, tags_in_words
from abtails.text import DASH, Units, Wording, shorten
from abtails.text.markdown import one_line
from abtails.text.numbers import chances
from abtails.text.searchable import Column

if TYPE_CHECKING:
    from abtails.analysis import Analysis

MOST_VARIANTS = 30_000


@dataclass(frozen=True)
class Catalogue:
    """A row for each variant, with its result on one metric.

    Attributes:
        metric: The goal, or else the first metric.
        lifts: Whether the effects are lifts over the control.
        modelled: Whether any row has a likely effect.
        experiments: How many the history has, and `variants` likewise.
        details: For each row, the HTML that it opens to. `style` is what a page needs once to show that.
        omitted: How many variants are not listed, to keep the page light. Launches and large effects come first.
    """

    metric: str
    columns: list[Column]
    details: list[str]
    style: str
    lifts: bool
    modelled: bool
    experiments: int
    variants: int
    omitted: int


def catalogue(analysis: "Analysis", words: Wording, most: int = MOST_VARIANTS) -> Catalogue:
    """Every variant, or the `most` that matter most."""
    metric, table = analysis.metrics[0], analysis.experiments
    every = _one_row_each(table, metric)
    rows = every.sort_values(["launched", "size"], ascending=False, kind="stable").head(most)
    rows = _as_in_the_total(rows, analysis)
    arms = analysis.history.table.query("metric == @metric").drop_duplicates(KEY).set_index(KEY)
    share = (arms["treatment_n"] / (arms["treatment_n"] + arms["control_n"])).reindex(rows.set_index(KEY).index)

    def lift(column: str) -> Floats:
        return words.lift(rows[column].to_numpy(dtype=float), metric, share.to_numpy(dtype=float))

    measured, likely, units = lift("effect"), lift("posterior_mean"), words.units
    ranges = [
        DASH if np.isnan(mean) else units.cell(Estimate(mean, lower, upper)).replace(" to ", "\u00a0to\u00a0")
        for mean, lower, upper in zip(likely.tolist(), lift("lower").tolist(), lift("upper").tolist(), strict=True)
    ]
    several = rows["experiment"].isin(every.loc[every["experiment"].duplicated(), "experiment"])
    names = [
        shorten(experiment, 120) + (f" · {shorten(variant, 120)}" if variant and named else "")
        for experiment, variant, named in zip(
            rows["experiment"], rows["variant"].fillna(""), several | (every["variant"].nunique() > 1), strict=True
        )
    ]
    unshown = [
        " ".join(each for each in map(one_line, own) if each not in name)
        for name, own in zip(names, rows[KEY].fillna("").to_numpy(), strict=True)
    ]
    tagged = tags_in_words(rows, analysis.params.tags)
    gain, harm = (rows[column].to_numpy(dtype=float).tolist() for column in ("prob_positive", "prob_harm"))
    columns = [
        Column(
            "Experiment",
            names,
            "name",
            also=[f"{own} {tags}".strip() for own, tags in zip(unshown, tagged, strict=True)],
        ),
        _about(rows),
        Column(
            "Measured",
            [_measured(each, units) for each in measured.tolist()],
            "figure",
            measured.tolist(),
        ),
        Column("Likely effect", ranges, "figure", likely.tolist()),
        Column("Chance of gain / no effect / harm", list(map(chances, gain, harm)), "figure", gain),
        Column("Status", _statuses(rows, analysis.history.funnel, words.own(metric)), "note"),
    ]
    shown = [column for column in columns if set(column.cells) - {"", DASH}]
    return Catalogue(
        metric,
        shown,
        details=details(rows, analysis, words),
        style=STYLE,
        lifts=analysis.history.percent and analysis.history.lift_declared,
        modelled=bool(np.isfinite(likely).any()),
        experiments=every["experiment"].nunique(),
        variants=len(every),
        omitted=len(every) - len(rows),
    )


def _one_row_each(table: pd.DataFrame, metric: str) -> pd.DataFrame:
    """Each variant's row for the metric. One that lacks it keeps its name and its launch, with no numbers."""
    shipped = (table["shipped"] == 1).groupby([table[column] for column in KEY]).transform("any")
    table = table.assign(recorded=table["shipped"].notna().groupby(table["experiment"]).transform("any"))
    table = table.assign(launched=table["launched"] == 1, shipped=shipped, other=table["metric"] != metric)
    rows = table.assign(unused=table["excluded_by"] != "").sort_values(["other", "unused"], kind="stable")
    rows = rows.drop_duplicates(KEY).reset_index(drop=True)
    rows.loc[rows["other"], ["effect", "posterior_mean", "lower", "upper", "prob_positive"]] = np.nan
    return rows.assign(size=rows["posterior_mean"].abs())


def _as_in_the_total(rows: pd.DataFrame, analysis: "Analysis") -> pd.DataFrame:
    """A history's only launch has the interval of its total, which allows for every scenario and holdback."""
    if rows["launched"].sum() != 1 or isinstance(impact := analysis.impact, Withheld) or not impact.confirmed.launches:
        return rows
    own, rows = impact.confirmed.each.delivered, rows.copy()
    rows.loc[rows["launched"], ["posterior_mean", "lower", "upper"]] = own.mean, own.lower, own.upper
    return rows


def _measured(lift: float, units: Units) -> str:
    return "up from zero" if np.isinf(lift) else units(lift, 3 if abs(lift) >= 10 else 2)


def _about(rows: pd.DataFrame) -> Column:
    """The date and the area, where the history has them."""
    days = pd.to_datetime(rows["date"]).dt.strftime("%Y-%m-%d").fillna("")
    known = {name: cells for name, cells in {"date": days, "area": rows["area"].fillna("")}.items() if any(cells)}
    cells = [" ".join(map(shorten, each)).strip() for each in zip(*known.values(), strict=True)]
    return Column(", ".join(known).capitalize(), cells, "about")


def _statuses(rows: pd.DataFrame, funnel: pd.DataFrame, metric: str) -> list[str]:
    labels = dict(zip(funnel["reason"], funnel["label"], strict=True))

    def note(reason: str, missing: bool, invalid: bool) -> str:
        if reason or invalid:
            return f"Left out: {labels.get(reason, reason.replace('_', ' ')) or 'Found invalid by the audit'}"
        return f"No result on {metric}" if missing else ""

    notes = map(note, rows["excluded_by"], rows["effect"].isna(), rows["valid_prob"] < INVALID_BELOW)
    states = {
        "Still running": rows["status"] == "running",
        "Launched": rows["launched"] & rows["shipped"],
        "Assumed launched": rows["launched"],
        "Shipped, but not in the total": rows["shipped"],
        "": rows["excluded_by"] != "",
        "Not shipped": rows["recorded"],
    }
    state = np.select(list(states.values()), list(states), "Assumed not launched")
    return [". ".join(filter(None, [first, shorten(then, 200)])) for first, then in zip(state, notes, strict=True)]
