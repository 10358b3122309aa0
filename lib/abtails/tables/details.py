"""What a row of the table of experiments opens to: the variant's flags, and a plot of all its metrics."""

from html import escape
from typing import TYPE_CHECKING

import pandas as pd

from abtails.advice.impact.launches import exclusion_labels
from abtails.advice.release.policy import Policy
from abtails.advice.release.practice import Practice
from abtails.arrays import KEY
from abtails.figures.results import MOST_METRICS, Plotter
from abtails.text import Wording, listing, shorten

if TYPE_CHECKING:
    from abtails.analysis import Analysis

MOST_RESULTS = 30_000
"""The plots of so many results add about 1 MB to the page."""
_NO_PLOT = "<p>To keep this page small, its other results are only in <code>experiments.csv</code>.</p>"


def details(listed: pd.DataFrame, analysis: "Analysis", words: Wording, most: int = MOST_RESULTS) -> list[str]:
    """HTML for each of the `listed` variants. They get plots in their order, until those hold the `most` results."""
    keys, table = pd.MultiIndex.from_frame(listed[KEY]), analysis.experiments
    results = table.groupby(KEY).size().clip(upper=MOST_METRICS).reindex(keys)
    plotted = table[pd.MultiIndex.from_frame(table[KEY]).isin(keys[results.cumsum() <= most])]
    plotter = Plotter(
        name=words.own,
        goals=list(dict.fromkeys([analysis.goal, *analysis.params.goal_parts])) if analysis.goal else [],
        guardrails=analysis.params.guardrails,
        units=words.units,
        lifts=words.are_lifts,
    )
    plots = plotter.plots(plotted.assign(sign=1 - 2 * plotted["metric"].isin(analysis.turned)))
    flags = _flags(analysis, words).groupby(KEY)["flag"].agg(" ".join).to_dict()
    plots |= dict.fromkeys(keys[results.cumsum() > most], _NO_PLOT)
    return [
        "".join(f"<p>{escape(text)}</p>" for text in (tags, flags.get(key)) if text) + plots.get(key, "")
        for key, tags in zip(keys, tags_in_words(listed, analysis.params.tags), strict=True)
    ]


def tags_in_words(rows: pd.DataFrame, tags: list[str]) -> list[str]:
    """For each row, such as "platform: web · ai_built: yes"."""
    return [
        " · ".join(f"{shorten(tag)}: {shorten(group)}" for tag, group in zip(tags, groups, strict=True) if group)
        for groups in rows[tags].to_numpy()
    ]


def _flags(analysis: "Analysis", words: Wording) -> pd.DataFrame:
    """A row for each sentence that a variant's reader should see."""
    table, labels, found = analysis.history.table, exclusion_labels(analysis.history), []

    def on_metrics(rows: pd.DataFrame, sentence: str) -> None:
        names = rows.groupby(KEY)["metric"].agg(lambda metrics: listing(map(words.own, metrics), most=3))
        found.append(names.map(lambda name: sentence.replace("{}", name, 1)).rename("flag").reset_index())

    def on_variants(rows: pd.DataFrame, sentence: str) -> None:
        found.append(rows[KEY].assign(flag=sentence).drop_duplicates(KEY))

    used = table[table["excluded_by"] == ""]
    for reason, rows in table[table["excluded_by"] != ""].groupby("excluded_by"):
        on_metrics(rows, f"Left out on {{}}: {labels.get(str(reason), str(reason))}.")
    unchecked = used[used["outlier"] & used["valid_prob"].isna()]
    on_metrics(unchecked, "Its result on {} is extreme, and nobody has checked it.")
    on_metrics(used[used["unusual"]], "Its standard error or its rate on {} is far from the usual one.")
    for metric in analysis.params.guardrails:
        breached = Policy("", 0.0, analysis.params.guardrails).breach(analysis.comparisons, metric)
        rows = analysis.comparisons.about[breached].assign(metric=metric)
        on_metrics(rows, "Its harm to {} is significant, and past the guardrail’s tolerance.")
    if isinstance(practice := analysis.practice, Practice):
        on_variants(analysis.comparisons.about[practice.broke], "It shipped against its own team’s rule.")
    on_variants(table[table["rolled_back"]], "It shipped, and was later rolled back.")
    on_variants(table[table["test_type"] != ""], "It is a non-inferiority test, which only had to do no harm.")
    reruns = used[(used["idea"] != "") & (used.groupby("idea")["experiment"].transform("nunique") > 1)]
    on_variants(reruns, "Its estimates include the other runs of its idea.")

    on_goal = analysis.experiments.query("metric == @analysis.goal and effect * posterior_mean < 0")
    others = "its other metrics and on past tests" if len(analysis.comparisons.metrics) > 1 else "past tests"
    differs = "Its measured and likely effects on {} differ in sign, because that result is noisy"
    on_metrics(on_goal, f"{differs} and the estimate also draws on {others}.")
    return pd.concat(found)
