"""One variant's results on every metric, as HTML that needs no script. The report and the weekly review share it."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from html import escape
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from abtails.arrays import KEY, Z95, Estimate, Floats
from abtails.data.read.effects import over_the_control
from abtails.text import Units

STYLE = f"<style>{Path(__file__).with_suffix('.css').read_text('utf-8')}</style>"
"""A page with any of these plots needs this once."""
MOST_METRICS = 20
_LEGEND = "Grey is measured, and blue is the likely true effect, with 95% intervals. Each row has its own scale."


@dataclass(frozen=True)
class Plotter:
    """Draws effects in each metric's own direction, so that a rise in refunds is to the right.

    Attributes:
        name: What to call a metric, as plain text.
        goals: The goal and any parts of it.
        guardrails: Their tolerances.
        lifts: Whether effects are percent lifts over both arms, which are then shown over the control.
    """

    name: Callable[[str], str]
    goals: Sequence[str]
    guardrails: Mapping[str, float]
    units: Units
    lifts: bool

    def shown(self, effect: Any, sign: Any, control_share: Any) -> Floats:
        """Effects that are signed so that positive is good, as a dashboard would show them."""
        change = np.asarray(effect * sign, dtype=float)
        lift = over_the_control(change, np.nan_to_num(control_share, nan=0.5)) if self.lifts else change
        return np.where(np.isfinite(lift), lift, change)

    def signed(self, estimate: Estimate) -> str:
        phrase = self.units.phrase(estimate)
        return "+" * bool(re.match(r"[0.]*[1-9]", phrase)) + phrase

    def change(self, effect_and_ends: Floats, sign: float, control_share: float) -> str:
        """An effect and its interval, `shown` and `signed`."""
        mean, *ends = self.shown(effect_and_ends, sign, control_share).tolist()
        return self.signed(Estimate(mean, *sorted(ends)))

    def exactly(self, result: float) -> str:
        """A measured result keeps its digits however noisy it is, so that it matches the dashboard."""
        return "+" * bool(result > 0) + self.units(result, 3 if abs(result) >= 10 else 2)

    def plots(self, rows: pd.DataFrame) -> dict[tuple[str, str], str]:
        """By experiment and variant. `rows` has `score`'s columns, and `sign`, `control_share` and `primary_metric`."""
        rows = rows[rows["effect"].notna() | rows["posterior_mean"].notna()]
        metric, margin = rows["metric"], Z95 * rows["se"]
        values = [rows["effect"], rows["effect"] - margin, rows["effect"] + margin]
        values += [rows["posterior_mean"], rows["lower"], rows["upper"]]
        shown = self.shown(np.array(values, dtype=float), rows["sign"].to_numpy(), rows["control_share"].to_numpy())
        roles = [metric == self.goals[0] if self.goals else metric == "", metric.isin(self.goals)]
        roles += [metric == rows["primary_metric"], metric.isin(self.guardrails), rows["posterior_mean"].notna()]
        rows = rows.assign(shown=list(shown.T), rank=np.select(roles, range(len(roles)), len(roles)))
        rows = rows.assign(size=-(rows["effect"] / rows["se"]).abs()).sort_values(["rank", "size"], kind="stable")

        grouped: dict[tuple[str, str], list[dict[Any, Any]]] = {}
        for row in rows[[*KEY, "metric", "sign", "primary_metric", "excluded_by", "shown"]].to_dict("records"):
            grouped.setdefault((row["experiment"], row["variant"]), []).append(row)
        return {key: self._plot(own) for key, own in grouped.items()}

    def _plot(self, rows: list[dict[Any, Any]]) -> str:
        legend = _LEGEND
        if any(row["metric"] in self.guardrails for row in rows):
            legend += " The shaded part is beyond a guardrail’s tolerance."
        if (omitted := len(rows) - MOST_METRICS) > 0:
            legend += f" Its other {omitted:,} metrics are not shown."
        head = _row("Metric", "<span></span>", "Measured", "Likely effect")
        return f'<div class="results">{head}{"".join(map(self._line, rows[:MOST_METRICS]))}<p>{legend}</p></div>'

    def _line(self, row: dict[Any, Any]) -> str:
        metric, (measured, likely) = row["metric"], map(_estimate, np.split(row["shown"], 2))
        tolerance = self.guardrails.get(metric)
        name = f"{escape(self.name(metric))}<small>{', '.join(self._roles(row))}</small>"
        left_out = row["excluded_by"] not in ("", "not_scored")
        return _row(
            name,
            _intervals(measured, likely, tolerance, -row["sign"]),
            self._cell(measured, self.exactly(measured.mean)) if measured else "no result",
            self._cell(likely) if likely else "left out" if left_out else "not modelled",
        )

    def _roles(self, row: dict[Any, Any]) -> Iterator[str]:
        metric = row["metric"]
        if metric in self.goals:
            yield "goal" if metric == self.goals[0] else "part of the goal"
        if metric == row["primary_metric"]:
            yield "primary"
        if metric in self.guardrails:
            yield f"guardrail at {'+' if row['sign'] < 0 else '−'}{self.guardrails[metric]:g}{self.units.suffix}"
        elif row["sign"] < 0:
            yield "lower is better"

    def _cell(self, estimate: Estimate, point: str = "") -> str:
        rounded, _, interval = self.signed(estimate).partition(" ")
        return f"{point or rounded} <small>{interval}</small>"


def waterfall(
    start: tuple[str, float], steps: Sequence[tuple[str, float]], end: str, write: Callable[[float], str], good: int
) -> str:
    """How some `steps` lead from a starting value to their sum with it. Labels are plain text.

    `good` is 1 if a rise is good, and −1 if a fall is.
    """
    levels = np.cumsum([start[1], *(step for _, step in steps)])
    low, high = min(levels.min(), 0.0), max(levels.max(), 0.0)

    def bar(label: str, before: float, after: float, kind: str) -> str:
        left, right, zero = (100 * (each - low) / ((high - low) or 1) for each in (*sorted([before, after]), 0))
        rectangle = f'<rect class="{kind}" x="{left:.1f}%" width="{max(right - left, 0.5):.1f}%" y="20%" height="60%"/>'
        return _row(escape(label), _svg(rectangle + _upright(zero, "zero")), write(after - before))

    rows = [_row("Step", "<span></span>", "Change"), bar(start[0], 0, levels[0], "level")]
    for (label, step), before in zip(steps, levels, strict=False):
        rows.append(bar(label, before, before + step, "helps" if step * good > 0 else "hurts"))
    return f'<div class="results moves">{"".join(rows)}{bar(end, 0, levels[-1], "level")}</div>'


def _estimate(values: Floats) -> Estimate | None:
    mean, *ends = values.tolist()
    return Estimate(mean, *sorted(ends)) if np.isfinite(values).all() else None


def _intervals(measured: Estimate | None, likely: Estimate | None, tolerance: float | None, harm: float) -> str:
    """`harm` is 1 if the `tolerance` is for a rise, and −1 if it is for a fall."""
    ends = [abs(end) for each in (measured, likely) if each for end in (each.lower, each.upper)]
    reach = 1.06 * max(*ends, 1.2 * (tolerance or 0), 1e-300, 0)

    def place(value: float) -> float:
        return 50 + 50 * value / reach

    marks = _upright(50, "zero")
    if tolerance is not None:
        edge = place(harm * tolerance)
        left, width = (edge, 100 - edge) if harm > 0 else (0, edge)
        marks += f'<rect class="past-tolerance" x="{left:.0f}%" width="{width:.0f}%" height="100%"/>'
        marks += _upright(round(edge), "tolerance")
    for each, kind, y in (measured, "measured", "30%"), (likely, "likely", "70%"):
        if each:
            line = f'<line x1="{place(each.lower):.1f}%" x2="{place(each.upper):.1f}%" y1="{y}" y2="{y}"/>'
            marks += f'<g class="{kind}">{line}<circle cx="{place(each.mean):.1f}%" cy="{y}" r="3"/></g>'
    return _svg(marks)


def _upright(x: float, kind: str) -> str:
    return f'<line class="{kind}" x1="{x:.1f}%" x2="{x:.1f}%" y2="100%"/>'


def _svg(marks: str) -> str:
    """The figures beside it say the same, for a screen reader."""
    return f'<svg aria-hidden="true">{marks}</svg>'


def _row(first: str, drawing: str, *others: str) -> str:
    return f"<div><span>{first}</span>{drawing}{''.join(f'<span>{cell}</span>' for cell in others)}</div>"
