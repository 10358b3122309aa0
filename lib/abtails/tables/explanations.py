"""The part of a review's card that answers "why?" for one variant."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from abtails.advice.weekly.progress import in_percent
from abtails.advice.weekly.reasoning import Reasoning
from abtails.arrays import Z95
from abtails.data.audit.screen import History
from abtails.errors import required
from abtails.estimators.effects.comparisons import PRIMARY, Comparisons
from abtails.figures.results import Plotter, waterfall
from abtails.text import DASH, escape, listing, number, p_value, percent, prose, shorten
from abtails.text.markdown import pipe_table

_MOST_STEPS = 6
Key = tuple[str, str]


@dataclass(frozen=True)
class Explanation:
    """Each part is Markdown, but for the HTML of the `waterfall`, and is empty where there is nothing to say.

    Attributes:
        today: What today's rule would say.
        moved: How to read the `waterfall`, which goes from the starting point to the estimate on the goal.
        to_change: What would change the decision, as a list of sentences.
        alike: A table of the past tests that looked most like it.
    """

    today: str = ""
    waterfall: str = ""
    moved: str = ""
    to_change: Sequence[str] = ()
    alike: str = ""


class Explanations:
    """Of new tests, by experiment and variant. `reasoning` is None if the model could use none of their results."""

    def __init__(self, reasoning: Reasoning | None, decided: pd.DataFrame, new: History, plotter: Plotter) -> None:
        self._decided, self._plotter = decided.to_dict("index"), plotter
        self._splits = new.split.set_index("experiment")
        self._mismatched = set(new.table.loc[new.table["excluded_by"] == "split_mismatch", "experiment"])
        self._places: dict[Key, int] = {}
        self.words = None
        if reasoning:
            reasoning.prepare()
            self._why, self._found, self._terms = reasoning, reasoning.found, reasoning.scorer.terms
            assert self._found.on_goal
            self._say, self._on_goal = reasoning.verdicts.say, self._found.on_goal
            self._places = {key: i for i, key in enumerate(self._found.comparisons.index)}
            self._goal, self.words = plotter.goals[0], self._say.words

    def of(self, key: Key) -> Explanation:
        to_change = [prose(sentence) for sentence in self._to_change(key)]
        if (i := self._places.get(key)) is None:
            return Explanation(to_change=to_change)
        moved = prose(" ".join(self._moved(i)))
        return Explanation(self._today(key), self._waterfall(i), moved, to_change, self._alike(i))

    def today_ships(self, key: Key) -> bool | None:
        """None if today's rule cannot judge it, or it has not finished."""
        if (i := self._places.get(key)) is None or not self._why.today or self._is_running(i):
            return None
        judged, ships = self._why.today
        return bool(ships[i]) if judged[i] else None

    def likely(self, key: Key) -> str:
        """The likely change in the goal, with the digits that the variant's reason has."""
        if (i := self._places.get(key)) is None or np.isnan(self._on_goal.mean[i]):
            return DASH
        return "{} ({} to {})".format(*self._say.likely(i)).replace("-", "−")

    def notes(self, key: Key) -> list[str]:
        """Why a variant does not ship, where its likely change would not show that."""
        if (i := self._places.get(key)) is None:
            return []
        refused = self._decided[key]["decision"] == "do_not_ship"
        holds = {
            "fails a guardrail": refused and not required(self._terms.rule).meets_guardrails(self._on_goal)[i],
            "its idea ships from another test": self._why.verdicts.ships_from_another_run(i),
            "an extreme result needs checking": self._found.pooled.unconfirmed[i],
        }
        return [note for note in holds if holds[note]]

    def _today(self, key: Key) -> str:
        i, rule, found = self._places[key], self._terms.today, self._found
        if not (rule and self._why.today):
            return ""
        if self._is_running(i):
            return "**Today’s rule would wait** for the test to end."
        if (ships := self.today_ships(key)) is None:
            needs = rule.for_group(found.comparisons.group[i]).metrics[0]
            return f"**Today’s rule cannot judge it** without a result on {escape(self._say.name(needs))}."
        why = rule.explain(found.comparisons, self._on_goal, self._say.words)[i]
        return f"**Today’s rule would {'ship' if ships else 'not ship'} it.** {escape(why)}"

    def _waterfall(self, i: int) -> str:
        moved, estimate = self._why.contributions, self._on_goal.mean[i]
        sign, share = self._sign(self._goal), moved.results.about["control_share"][i]
        # A lift over the control is not a sum of lifts, so every step takes the factor of their total.
        factor = float(self._plotter.shown(estimate, sign, share)) / estimate if estimate else sign
        moves = pd.Series(factor * moved.moves[i], moved.results.metrics).dropna().sort_values(key=abs, ascending=False)
        steps = [(self._result(moved.results, i, str(metric)), move) for metric, move in moves.items()]
        if len(steps) > _MOST_STEPS:
            rest = moves.iloc[_MOST_STEPS - 1 :]
            steps[_MOST_STEPS - 1 :] = [(f"{len(rest)} other results", rest.sum())]
        place = math.floor(math.log10(np.asarray(self._on_goal.sd)[i] / 5 or 1))
        end = f"Likely change in {self._plotter.name(self._goal)}"
        return waterfall(
            ("Starting point", factor * moved.start[i]), steps, end, partial(self._to_place, place=place), sign
        )

    def _moved(self, i: int) -> Iterator[str]:
        results, goal = self._why.contributions.results, self._say.name(self._goal)
        yield "The starting point is the estimate that it would have if all its results were zero."
        if (results.experiment == results.experiment[i]).sum() > 1:
            yield "That takes account of the test's other variants, which share its control."
        if self._why.scorer.fading:
            yield "It also allows for effects that fade, going by any snapshots of this test."
        if self._is_running(i):
            yield "These results are discounted, because early results tend to move."
        if self._has_reruns(i):
            yield "These results include the other runs of its idea."
        for j in np.flatnonzero(self._why.contrary[i]):
            metric, wins = results.metrics[j], results.effect[i, j] > 0
            move = "rise" if wins == (self._unit(results, i, metric) > 0) else "fall"
            way, luck = ("worse", "good") if wins else ("better", "bad")
            yield f"The {move} in {self._name(results, i, metric)} makes the estimate {way}."
            if self._why.shared_luck[i, j]:
                yield f"That is because it suggests {luck} luck, which the result on {goal} shares."
            else:
                yield f"Other things being equal, the model links such a {move} to a {way} effect on {goal}."

    def _to_change(self, key: Key) -> Iterator[str]:
        row, i = self._decided[key], self._places.get(key)
        if key[0] in self._mismatched:
            gap, p = percent(self._splits["ratio"][key[0]] - 1), p_value(self._splits["p_value"][key[0]])
            yield f"Its arms are {gap} off their planned ratio of users ({p}), so none of its results can be trusted."
            yield "Find the cause and run the test again. If the split was meant, give its `planned_share`."
        elif row["decision"] == "keep_running":
            yield from self._when_to_look(row)
        elif i is not None:
            yield from self._tipping(i)

    def _when_to_look(self, row: Mapping[Any, Any]) -> Iterator[str]:
        if row["days_more"] > 0:
            yield f"Look again in {row['days_more']:g} day{'s' * int(row['days_more'] != 1)}."
        else:
            yield "Look again when it ends, or give its `days` and `planned_days` to learn when to look."
        if row["prob_flip"] >= 0:
            outcome = "ends up not shipping" if row["leaning"] == "ship" else "ends up shipping"
            yield f"The chance that it {outcome} is {in_percent(row['prob_flip'])}."

    def _tipping(self, i: int) -> Iterator[str]:
        cases, results = self._why.tipping.query("variant == @i"), self._found.pooled
        subject, in_the_way = "Its idea" if self._has_reruns(i) else "It", self._why.verdicts.in_the_way(i)
        for case in cases.dropna().to_dict("records"):
            metric, name = case["metric"], self._name(results, i, case["metric"])
            outcome = f"{subject} would {'not ship' if case['ships'] else 'pass the rule' if in_the_way else 'ship'}"
            if case["ships"] and case["instead"] >= 0:
                outcome = f"Variant {shorten(results.about['variant'][case['instead']])} would ship instead"
            if case["measured"]:
                now = self._change(results, i, metric, case["effect"])
                over = " over all its runs" * self._has_reruns(i)
                yield f"{outcome} if {name} had measured about {self._point(i, case)}{over}, rather than {now}."
            else:
                yield f"{outcome} if {name}, which it has not measured, came in at about {self._point(i, case)}."
        if len(cases) and cases["firm"].all():
            names = listing((self._name(results, i, metric) for metric in cases["metric"]), "or")
            change = "setback" if cases["ships"].all() else "improvement"
            yield f"No plausible {change} in {names} alone would reverse it."
        elif len(cases) and cases["point"].isna().all():
            yield "No tipping point can be pinned down, because other results would put it near a limit of the rule."
        if in_the_way and cases["point"].notna().any():
            yield " ".join(["Even then, it could not ship yet.", *in_the_way])

    def _point(self, i: int, case: Mapping[Any, Any]) -> str:
        """Rounded away from the result, to a last digit of at most half a standard error."""
        results = self._found.pooled
        unit = self._unit(results, i, case["metric"])
        point = float(self._plotter.shown(case["point"], unit, results.about["control_share"][i]))
        place, away = math.floor(math.log10(abs(unit) * case["se"] / 2)), math.copysign(1, unit * case["direction"])
        return self._to_place(away * math.ceil(away * point / 10**place) * 10**place, place)

    def _to_place(self, change: float, place: int) -> str:
        return "+" * bool(round(change, -place) > 0) + number(change, place=place) + self._plotter.units.suffix

    def _alike(self, i: int) -> str:
        past, moved, rows = self._why.scorer.past, self._why.contributions, []
        if past is None or not self._why.precedents[i].size:
            return ""
        early = pd.Series(abs(moved.results.z[i]), moved.results.metrics).drop(self._plotter.goals, errors="ignore")
        clearest = str(early.idxmax())
        heading = "Its primary metric" if clearest == PRIMARY else self._plotter.name(clearest)
        goals = self._plotter.goals[1:] or [self._goal]
        for at in self._why.precedents[i]:
            test = past.about.iloc[at]
            facts = [f"{test['date']:%b %Y}" if pd.notna(test["date"]) else "", "shipped" * int(test["shipped"] == 1)]
            several = (past.about["experiment"] == test["experiment"]).sum() > 1
            name = shorten(test["experiment"], 60) + f" · {shorten(test['variant'], 20)}" * int(several)
            row = {"Past test": name + (f" ({', '.join(filter(None, facts))})" if any(facts) else "")}
            change = self._change(past, at, clearest, past.on([clearest]).effect[at, 0])
            row[heading] = f"{self._name(past, at, clearest)} {change}" if clearest == PRIMARY else change
            rows.append(row | {self._plotter.name(goal): self._measured(past, at, goal) for goal in goals})
        return pipe_table(rows, text_columns=1)

    def _measured(self, results: Comparisons, i: int, metric: str) -> str:
        own = results.on([metric])
        if np.isnan(effect := own.effect[i, 0]):
            return DASH
        values = effect + Z95 * own.se[i, 0] * np.array([0, -1, 1])
        return self._plotter.change(values, self._sign(metric), results.about["control_share"][i])

    def _result(self, results: Comparisons, i: int, metric: str) -> str:
        effect = results.effect[i, results.metrics.index(metric)]
        return f"{self._name(results, i, metric)}, at {self._change(results, i, metric, effect)}"

    def _change(self, results: Comparisons, i: int, metric: str, effect: float) -> str:
        """One of the model's `effect`s, in the metric's own direction and units."""
        change = self._plotter.shown(effect, self._unit(results, i, metric), results.about["control_share"][i])
        return self._plotter.exactly(float(change))

    def _unit(self, results: Comparisons, i: int, metric: str) -> float:
        return float(results.about["primary_unit"][i]) if metric == PRIMARY else self._sign(metric)

    def _name(self, results: Comparisons, i: int, metric: str) -> str:
        return self._plotter.name(results.about["primary_metric"][i] if metric == PRIMARY else metric)

    def _sign(self, metric: str) -> int:
        return -1 if metric in self._terms.turned else 1

    def _is_running(self, i: int) -> bool:
        return not self._why.finished[i]

    def _has_reruns(self, i: int) -> bool:
        return bool(self._say.has_reruns[i])
