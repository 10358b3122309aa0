"""Tables of the audit, and its part of `results.json`."""

from abtails.analysis import Analysis
from abtails.arrays import KEY
from abtails.text import PLAIN, Wording, count, escape, listing, number, percent, shorten

_Rows = list[dict[str, object]]
_MOST_NAMED = 8


def checks(analysis: Analysis) -> _Rows:
    """Each check, and what it found, in a few words.

    >>> checks(analysis)[1]
    {'Check': 'Were users split as planned?', 'Finding': 'Not in 3 experiments'}
    """
    audit, splits, review = analysis.audit, analysis.splits, analysis.review

    def on_metrics(*verdicts: str) -> str:
        failed = sum(check.verdict in verdicts for check in audit.checks.values())
        return f"No, on {count(failed, 'metric')}" if failed else "No sign otherwise"

    faulty = f"Not in {count(splits.failed, 'experiment')}"
    split = {"passed": "Yes, where checked", "failed": faulty, "bunched": faulty}
    errors = {"sound": "No sign otherwise", "too_small": f"No, on {count(len(audit.aa.too_small), 'metric')}"}
    stopping = {"fewer_days": "No, some stop on a win", "no_sign": "No sign otherwise"}
    reruns = {"unnamed": "Cannot tell", "none": "Yes"}
    held = len(audit.holdbacks.experiments)
    found = {
        "Is every result in the data?": "Vouched for"
        if analysis.params.complete_export
        else "Cannot tell"
        if audit.only_winners and not audit.obstacles
        else on_metrics("selected", "chosen_by_another"),
        "Were users split as planned?": split.get(splits.verdict, "Cannot tell"),
        "Are the stated errors right?": errors.get(audit.aa.verdict, "Cannot tell")
        if not any(check.ratio_lifts for check in audit.checks.values())
        else "No, they follow the results",
        "Did tests run to their end?": stopping.get(
            audit.stopping.verdict, "Perhaps not" if audit.stopped_early else "Cannot tell"
        ),
        "Was each idea tested once?": reruns.get(audit.reruns.verdict, f"No, {audit.reruns.ideas:,} ran again"),
        "Were launches held back?": f"Yes, in {count(held, 'experiment')}" if held else "None in the data",
        "Has a person checked tests?": f"Yes, {count(review.audited, 'variant')}" if review.audited else "Not yet",
    }
    return [{"Check": check, "Finding": finding} for check, finding in found.items()]


def misfits(analysis: Analysis, words: Wording) -> list[str]:
    """A warning, as Markdown, for each kind of row that does not fit the rest of the history.

    >>> misfits(analysis, words)
    []
    """
    history, warnings = analysis.history, []
    if outliers := analysis.outliers.drop_duplicates("experiment").to_dict("records"):
        named = [
            f"“{escape(shorten(row['experiment']))}” moved {escape(words.own(row['metric']))} by "
            f"{words.units(words.sign(row['metric']) * words.lift(row['effect'], row['metric'], row['control_share']))}"
            for row in outliers
        ]
        warnings.append(
            f"Far beyond all the other results, {_some(named)}. That may be a logging fault or a breakthrough. No "
            "advice rests on such a result until a person confirms it in `audit.xlsx`; only the tail fits include it."
        )
    table, split = history.table, history.split
    kinds = {
        "the standard error is far too small for the number of users, as it would be under the wrong heading. Those "
        "results are not used": table.loc[table["excluded_by"] == "unusual_error", "experiment"],
        "the standard error or the rate is far from the usual one for its metric. A test of a very different size or "
        "kind would explain that, and so would other units. Those results are used as they stand, so check their "
        "units": table.loc[table["unusual"], "experiment"],
        "the users are split in a way that fits no usual plan. A ramp-up would explain that, and so would an arm that "
        "lost users, which would bias the result. Those results are used, so check their splits": split.loc[
            split["status"] == "unusual", "experiment"
        ],
    }
    in_the_report = set(table.loc[table["excluded_by"].isin(["", "unusual_error"]), "experiment"])
    for finding, experiments in kinds.items():
        if named := [f"“{escape(shorten(name))}”" for name in experiments.unique() if name in in_the_report]:
            warnings.append(f"In {count(len(named), 'experiment')}, {finding}: {_some(named)}.")
    if analysis.audit.only_winners:
        warnings.append(
            "Nearly every test won or shipped, in the whole history or in several teams. That can be true, so this "
            "report takes the data as complete. If tests that lost were left out, it overstates every gain. Export "
            "every result, or set `complete_export` if you have."
        )
    if dated := history.isolated_dates.to_numpy().tolist():
        named = [f"“{escape(shorten(name))}” is dated {day:%Y-%m-%d}" for name, day in dated]
        warnings.append(f"Far from all the other dates, {_some(named)}. Such a test counts as undated.")
    return warnings


def _some(phrases: list[str]) -> str:
    more = len(phrases) - _MOST_NAMED
    return listing([*phrases[:_MOST_NAMED], f"{more:,} more"] if more > 0 else phrases)


def funnel(analysis: Analysis) -> _Rows:
    """What was read, and what became of it.

    >>> funnel(analysis)[0]
    {'Step': 'Rows read', 'Rows removed': '', 'Rows left': 6214}
    """
    steps = analysis.history.funnel[["reason", "label", "rows", "remaining"]].to_numpy().tolist()
    if invalid := len(analysis.audit.rows) - (left := analysis.review.results):
        steps[-1:] = [["invalid", "Found invalid by the audit", invalid, left], ["used", "", 0, left]]
    return [
        {
            "Step": "Results used" if reason == "used" else label,
            "Rows removed": "" if reason in ("read", "used") else rows,
            "Rows left": remaining,
        }
        for reason, label, rows, remaining in steps
    ]


def bad_values(analysis: Analysis) -> _Rows:
    """The values that could not be used.

    >>> bad_values(analysis)
    []
    """
    return [
        {
            "Column": shorten(column),
            "Problem": problem,
            "First rows": ", ".join(map(str, found["row"].head(4))),
            "Values": len(found),
        }
        for (column, problem), found in analysis.history.bad_values.groupby(["column", "problem"])
    ]


def error_factors(analysis: Analysis) -> _Rows:
    """The noise in A/A tests as a multiple of the stated errors, for each metric with enough of them.

    >>> error_factors(analysis)[0]
    {'Metric': '120-day revenue', 'A/A results': 11, 'Real noise over stated': '0.71 (0.50 to 1.20)'}
    """
    aa, words = analysis.audit.aa, Wording(analysis)
    return [
        {"Metric": words.own(m), "A/A results": aa.results[m], "Real noise over stated": PLAIN.cell(aa.measured[m])}
        for m in analysis.metrics
        if m in aa.measured
    ]


def shipped(analysis: Analysis) -> int:
    """How many variants are on record as shipped, whether or not they are in use.

    >>> shipped(analysis)
    109
    """
    table = analysis.history.table
    return len(table[table["shipped"] == 1].drop_duplicates(KEY))


def validity(analysis: Analysis) -> _Rows:
    """What a person's checks found, for each metric that had any.

    >>> validity(analysis)  # Nobody has checked the example.
    []
    """
    audit, words = analysis.audit, Wording(analysis)
    weights = audit.rows.groupby("metric")["weight"].mean()
    return [
        {
            "Metric": words.own(metric),
            "Invalid, of checked": f"{found.invalid:,} of {found.audited:,}",
            "Valid, at random": percent(found.random_validity),
            "Valid, smallest extremes": percent(found.edge_validity),
            "Mean weight": number(weights[metric]),
        }
        for metric in analysis.metrics
        if (found := audit.metrics.get(metric)) and found.audited
    ]


def results(analysis: Analysis) -> dict[str, object]:
    """Everything that the audit found, for programs.

    >>> results(analysis)["verdict"]
    'corrected'
    """
    history, audit, review, splits = analysis.history, analysis.audit, analysis.review, analysis.splits
    return {
        "verdict": audit.verdict,
        "simulated": analysis.simulated,
        "shape": history.shape,
        "percent": history.percent,
        "rows_read": history.rows_read,
        "rows_used": len(audit.rows),
        "experiments": review.experiments,
        "variants": review.variants,
        "funnel": history.funnel,
        "bad_values": [
            {"column": column, "problem": problem, "count": len(found), "rows": found["row"].head(100).tolist()}
            for (column, problem), found in history.bad_values.groupby(["column", "problem"])
        ],
        "split_check": vars(splits) | {"periods": splits.periods.astype({"start": str, "end": str})},
        "worksheet": {"listed": review.listed, "audited": review.audited, "invalid": review.invalid},
        "running": review.running,
        "outliers": analysis.outliers,
        "isolated_dates": history.isolated_dates,
        "metrics": audit.metrics,
        "lasso": analysis.lasso,
        "export_checks": audit.checks,
        "withheld": audit.obstacles,
        "aa": audit.aa,
        "stopping": audit.stopping,
        "reruns": audit.reruns,
        "holdbacks": audit.holdbacks,
    }
