"""The weekly review: a week's decisions, and a card that explains each test."""

import re
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from abtails.advice.release.rules import ByArea
from abtails.advice.weekly.reasoning import Reasoning
from abtails.advice.weekly.scoring import infer, score_table
from abtails.advice.weekly.verdicts import Verdicts
from abtails.arrays import KEY
from abtails.errors import InputError, required
from abtails.figures.results import Plotter
from abtails.stored.fitted import Fitted
from abtails.tables.explanations import Explanation, Explanations
from abtails.text import DASH, Markup, Units, count, escape, listing, prose, shorten
from abtails.text.markdown import metric_name, one_line, pipe_table

MOST_VARIANTS = 200
# A test takes the first of these that any of its variants has.
_DECISIONS = {
    "ship": "Ship",
    "keep_running": "Keep running",
    "cannot_tell": "Cannot tell",
    "do_not_ship": "Do not ship",
}
_TODAY_IS = {
    "assumed": " The history does not say what shipped, so that is an assumption.",
    "loose": " That is only a stand-in, since no simple rule describes the launches in the history.",
}
_HOW_TO_READ = (
    "Ranges in brackets are 95% intervals. A variant may have no effect at all, so its chances of helping and of "
    "harming need not add up to 100%."
)


@dataclass(frozen=True)
class Variant:
    """One variant's part of a card. Its text is Markdown, and its `plot` is HTML."""

    heading: str
    reason: str
    plot: str
    explanation: Explanation


@dataclass(frozen=True)
class Card:
    """One test. `anchor` follows from its name, so a link to it is the same every week."""

    name: str
    anchor: str
    about: str
    variants: list[Variant]


class Week:
    """New tests as `score` judges them.

    Attributes:
        warnings: What `score` warned of, as Markdown.
        cards: With the tests to ship first.
    """

    def __init__(self, run: str | Path, data: str | Path | pd.DataFrame) -> None:
        with warnings.catch_warnings(record=True) as caught:
            fitted = Fitted.of(run)
            self._terms, self._policy = fitted.scorer.terms, required(fitted.scorer.terms.rule)
            new = fitted.read(data)
        self.warnings = [prose(each.message) for each in caught]
        if (variants := new.table.groupby(KEY).ngroups) > MOST_VARIANTS:
            raise InputError(f"A review takes up to {MOST_VARIANTS} variants, not {variants:,}. Use `score` for more.")

        found, labels = infer(fitted.scorer, new), fitted.labels
        scored = score_table(found, self._terms, new, labels)
        self._plotter = Plotter(
            name=lambda metric: metric_name(labels.get(metric, metric)),
            goals=list(dict.fromkeys([self._policy.goal, *fitted.params.goal_parts])),
            guardrails=self._policy.guardrails,
            units=Units("%" * self._terms.percent),
            lifts=self._terms.percent and new.lift_declared,
        )
        self._plots = self._plotter.plots(_with_directions(scored, new.table, self._terms.turned))

        decided = scored.drop_duplicates(KEY).set_index(KEY)
        reasoning = Reasoning(fitted.scorer, found, Verdicts(found, self._terms, labels, new)) if found else None
        self._explain = Explanations(reasoning, decided, new, self._plotter)
        longest = new.table.sort_values("days", ascending=False).drop_duplicates("experiment")
        about = {test["experiment"]: _about(test) for _, test in longest.iterrows()}
        ranked = decided.assign(rank=decided["decision"].map(list(_DECISIONS).index)).reset_index()
        ranked = ranked.sort_values(["rank", "experiment", "goal_posterior_mean"], ascending=[True, True, False])
        self._tests = {str(name): variants for name, variants in ranked.groupby("experiment", sort=False)}
        anchors = _anchors(sorted(about))
        self.cards = [
            Card(escape(shorten(name, 120)), anchors[name], about[name], self._variants(variants))
            for name, variants in self._tests.items()
        ]

    @property
    def headline(self) -> str:
        counts = pd.Series([variants["decision"].iloc[0] for variants in self._tests.values()]).value_counts()
        verbs = {"ship": "to ship", "do_not_ship": "not to ship", "keep_running": "to keep running"}
        verbs["cannot_tell"] = "that cannot be judged"
        parts = [f"{counts[decision]} {verb}" for decision, verb in verbs.items() if decision in counts]
        return f"**{count(len(self._tests), 'test')}: {listing(parts)}.**"

    @property
    def decisions(self) -> str:
        """A table with a row for each test. Its figure is for the variant that ships, or else the most promising."""
        rows = []
        for card, variants in zip(self.cards, self._tests.values(), strict=True):
            first = variants.iloc[0]
            ships = first["decision"] == "ship"
            decision = escape(_DECISIONS[first["decision"]] + _which(first["variant"], variants) * ships)
            rows.append(
                {
                    "Test": Markup(f"[{card.name}](#{card.anchor})"),
                    "Decision": Markup(f"[{decision}]{{.decision .{first['decision']}}}{self._notes(variants)}"),
                    "Today’s rule": self._today(variants),
                    f"Likely change in {self._plotter.name(self._policy.goal)}": self._explain.likely(
                        tuple(first[KEY])
                    ),
                }
            )
        if all(row["Today’s rule"] == DASH for row in rows):
            rows = [{column: cell for column, cell in row.items() if column != "Today’s rule"} for row in rows]
        return pipe_table(rows, text_columns=len(rows[0]) - 1)

    @property
    def rules(self) -> str:
        """The rule that decided, and today's."""
        words, today, policy = self._explain.words, self._terms.today, self._policy
        if words is None:
            return ""
        which = "today's rule" if today and today == policy.threshold else "this rule"
        said = f"The decisions follow {which}: ship {policy.in_words(words)}."
        if today is None:
            said += " This run did not store today's rule. Build the report again to compare the two."
        elif policy.threshold != today:
            by_area = isinstance(today, ByArea) and today.teams_differ
            how = "differs by area" if by_area else f"is to ship {today.in_words(words)}"
            said += f" Today's rule {how}.{_TODAY_IS.get(self._terms.today_is, '')}"
        return prose(f"{said} {_HOW_TO_READ}")

    def _notes(self, variants: pd.DataFrame) -> str:
        """What the table adds to a test's decision, so that a refusal beside a large gain makes sense."""
        first = variants.iloc[0]
        close = first["close_call"] if first["decision"] == "ship" else variants["close_call"].any()
        notes = self._explain.notes(tuple(first[KEY])) + ["close call"] * bool(close)
        return f" ({'; '.join(notes)})" if notes else ""

    def _today(self, variants: pd.DataFrame) -> str:
        verdicts = {name: self._explain.today_ships((test, name)) for test, name in variants[KEY].to_numpy()}
        if chosen := [name for name, ships in verdicts.items() if ships]:
            return "Ship" + _which(chosen[0], variants)
        return "Do not ship" if False in verdicts.values() else DASH

    def _variants(self, variants: pd.DataFrame) -> list[Variant]:
        found = []
        for row in variants.to_dict("records"):
            key, name = (row["experiment"], row["variant"]), escape(shorten(row["variant"]))
            badge = f"[{_DECISIONS[row['decision']]}]{{.decision .{row['decision']}}}"
            heading = f"Variant {name}: " * (len(variants) > 1) + badge + " [Close call]{.decision}" * row["close_call"]
            plot = self._plots.get(key, "")
            found.append(Variant(heading, prose(row["reason"]), plot, self._explain.of(key)))
        return found


def _about(test: pd.Series) -> str:
    facts = [shorten(test["area"]), "non-inferiority test" * bool(test["test_type"])]
    if test["running"] and test["days"] > 0 and test["planned_days"] > 0:
        facts.append(f"day {test['days']:g} of {test['planned_days']:g}")
    elif test["days"] > 0:
        facts.append(f"{test['days']:g} day{'s' * int(test['days'] != 1)}" + " so far" * bool(test["running"]))
    return escape(" · ".join(filter(None, facts)))


def _which(variant: str, variants: pd.DataFrame) -> str:
    return f" {shorten(variant, 24)}" * (len(variants) > 1)


def _with_directions(scored: pd.DataFrame, table: pd.DataFrame, turned: list[str]) -> pd.DataFrame:
    """With what a plot needs of the new tests' own table. A goal that is not in yet has no row there."""
    signs = table.groupby("metric")["sign"].first().to_dict() | dict.fromkeys(turned, -1)
    about = table.groupby(KEY).agg({"control_share": "median", "primary_metric": "max"})
    return scored.join(about, on=KEY).assign(sign=scored["metric"].map(signs).fillna(1))


def _anchors(names: list[str]) -> dict[str, str]:
    def candidates(name: str) -> Iterator[str]:
        plain = "-".join(["test", *re.findall(r"[^\W_]+", one_line(name).lower())])[:80]
        yield plain
        yield from (f"{plain}-{number}" for number in range(2, len(names) + 2))

    anchors: dict[str, str] = {}
    for name in names:
        anchors[name] = next(each for each in candidates(name) if each not in anchors.values())
    return anchors
