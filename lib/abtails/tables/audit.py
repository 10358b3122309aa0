"""Tables of the audit, and its part of `results.json`."""

from abtails.analysis import Analysis
from abtails.data.audit.habits import Reruns, Stopping
from abtails.data.audit.split import Splits
from abtails.data.init.directions import falling_metrics
from abtails.data.roles import seems_to_have_primaries
from abtails.estimators.effects.comparisons import PRIMARY
from abtails.text import PLAIN, Wording, count, escape, listing, number, percent, quoted

_Rows = list[dict[str, object]]
_MOST_NAMED = 8


def checks(analysis: Analysis) -> _Rows:
    """Each check, and what it found."""
    review = analysis.review
    found = {
        "Missing results": _on_missing_results(analysis),
        "Sample ratio": _on_splits(analysis.splits),
        "Standard errors": _on_errors(analysis),
        "Early stopping": _on_stopping(analysis.audit.stopping, Wording(analysis)),
        "Repeated tests": _on_reruns(analysis.audit.reruns),
        "Manual review": f"{count(review.audited, 'variant')} reviewed and {review.invalid:,} found invalid, "
        f"with {review.to_check:,} still to review"
        if review.audited
        else f"Not done yet; audit.xlsx lists {count(review.listed, 'variant')} to review",
    }
    return [{"Check": check, "Finding": finding} for check, finding in found.items()]


def _on_missing_results(analysis: Analysis) -> str:
    if analysis.params.complete_export:
        return "You have confirmed that the export is complete"
    selected = sum(check.verdict in ("selected", "chosen_by_another") for check in analysis.audit.checks.values())
    if selected:
        return f"Results seem to be missing on {count(selected, 'metric')}"
    return "Cannot tell, as nearly every test won" if analysis.audit.only_winners else "No problem found"


def _on_splits(splits: Splits) -> str:
    checked = count(splits.passed + splits.failed, "experiment")
    unchecked = f"; {splits.unchecked:,} with an unknown planned split could not be checked" * bool(splits.unchecked)
    match splits.verdict:
        case "no_counts":
            return "Not checked, as the data has no user counts"
        case "unchecked":
            return "Not checked, as the planned splits are unknown"
        case "passed":
            return f"No mismatch in {checked}{unchecked}"
        case "failed" | "bunched":
            return f"A mismatch (p < 0.001) in {splits.failed:,} of {checked}, which the report leaves out{unchecked}"


def _on_errors(analysis: Analysis) -> str:
    aa, words = analysis.audit.aa, Wording(analysis)
    if any(check.ratio_lifts for check in analysis.audit.checks.values()):
        return "They rise and fall with the effects, which they should not"
    match aa.verdict:
        case "none" | "too_few":
            return f"Taken as stated, as the data has {'too few' if aa.experiments else 'no'} A/A tests"
        case "sound":
            return f"No problem found in {count(aa.experiments, 'A/A test')}"
        case "too_small":
            worst = max(aa.too_small, key=lambda metric: aa.measured[metric].mean)
            factor = (
                f"the real noise in {words.own(worst)} is {PLAIN.phrase(aa.measured[worst])} times the stated error"
            )
            return f"Too small on {count(len(aa.too_small), 'metric')}: in A/A tests, {factor}"


def _on_stopping(stopping: Stopping, words: Wording) -> str:
    metric = words.own(stopping.metric or "")
    match stopping.verdict:
        case "fewer_days":
            days = f"{stopping.of_wins:.0f} days on average, against {stopping.of_others:.0f} for flat tests"
            return f"Found: tests that won on {metric} ran for {days}"
        case "larger_errors":
            ratio = number(stopping.of_wins / stopping.of_others)
            return f"Likely: wins on {metric} have standard errors {ratio} times as large, as shorter tests would"
        case "pile_up":
            return f"Likely: results on {metric} pile up just past significance"
        case "no_sign":
            return "No sign that winning tests were stopped sooner"
        case "untimed":
            return "No sign of it, but the data does not say how long tests ran"
        case "too_few":
            return "Too few wins to tell"


def _on_reruns(reruns: Reruns) -> str:
    if reruns.verdict == "unnamed":
        return "Not checked, as the data does not name ideas"
    return f"{count(reruns.ideas, 'idea')} tested again; each counts once" if reruns.ideas else "None"


def outliers(analysis: Analysis, words: Wording) -> str:
    """A warning about the results far beyond the rest that nobody has confirmed, or nothing if there are none."""
    named = []
    for row in analysis.outliers.drop_duplicates("experiment").to_dict("records"):
        lift = words.sign(row["metric"]) * words.lift(row["effect"], row["metric"], row["control_share"])
        named.append(f"{quoted(row['experiment'])} moved {escape(words.own(row['metric']))} by {words.units(lift)}")
    if not named:
        return ""
    return (
        f"**Some results are extreme:** {listing(named, most=2)}. That could be a breakthrough or a logging error, so "
        "no advice uses such a result until someone confirms it in `audit.xlsx`."
    )


def metrics(analysis: Analysis, words: Wording) -> str:
    """Sentences on the metrics that the model pools or leaves out, or nothing if there are none."""
    rows, rare, said = analysis.audit.rows, analysis.rare_metrics, []
    if pooled := rows.loc[rows["role"] == PRIMARY, "metric"].nunique():
        said.append(
            f"The model puts {count(pooled, 'primary metric')} on one scale, so that each test's win informs the goal "
            "even if few other tests share its metric."
        )
    if rare:
        names = f": {listing((escape(words.own(metric)) for metric in rare), most=2)}"
        said.append(
            f"The model leaves out {count(len(rare), 'metric')} that few tests measured{names}. "
            "Such a result is still listed with its own test."
        )
    return " ".join(said)


def directions(analysis: Analysis, words: Wording) -> str:
    """A caution on the primary metrics whose names suggest that they count the wrong way, or nothing."""
    rows = analysis.audit.rows
    falling, _ = falling_metrics(rows.loc[(rows["role"] == PRIMARY) & (rows["sign"] > 0), "metric"].unique())
    if not falling:
        return ""
    names = listing((escape(words.own(metric)) for metric in falling), most=3)
    return f"**A rise in {names} counts as a win here.** If a fall is good, add that to `lower_is_better`."


def unnamed_primaries(analysis: Analysis) -> str:
    """A warning if the data does not name the tests' primary metrics, or has no results on them. Or else nothing."""
    table = analysis.history.table
    named = table.loc[table["primary_metric"] != "", "primary_metric"]
    if len(named) and not (table["metric"] == table["primary_metric"]).any():
        return (
            f"**No test has a result on its primary metric, such as {quoted(named.iloc[0])}.** Export those results "
            "too, and spell their names as `primary_metric` does."
        )
    if "primary_metric" in analysis.params.columns or not seems_to_have_primaries(analysis.audit.rows):
        return ""
    return (
        "**Most tests have a metric that few others have, and the model cannot use it.** If that is the metric that "
        "each test was decided on, name it in a column `primary_metric`."
    )


def misfits(analysis: Analysis) -> list[str]:
    """A paragraph of Markdown on each kind of row that does not fit the rest of the history."""
    history, found = analysis.history, list[str]()
    table, split = history.table, history.split
    kinds = {
        "**Impossible standard errors.** In {}, the standard error is far too small for the number of users, perhaps "
        "because it is in the wrong column. Those results are left out": table["excluded_by"] == "unusual_error",
        "**Unusual units.** In {}, the standard error or the rate is far from the usual one for its metric. Those "
        "results are used, so check that their units are right": table["unusual"],
    }
    affected = {finding: table.loc[rows, "experiment"] for finding, rows in kinds.items()}
    affected[
        "**Unusual splits.** In {}, the split of users fits no usual plan. A ramp-up would explain that, but so would "
        "an arm that lost users. Those results are used, so check them"
    ] = split.loc[split["status"] == "unusual", "experiment"]
    in_the_report = set(table.loc[table["excluded_by"].isin(["", "unusual_error"]), "experiment"])
    for finding, experiments in affected.items():
        if named := [quoted(name) for name in experiments.unique() if name in in_the_report]:
            found.append(f"{finding.format(count(len(named), 'experiment'))}: {listing(named, most=_MOST_NAMED)}.")
    if dated := history.isolated_dates.to_numpy().tolist():
        dates = listing((f"{quoted(name)} is dated {day:%Y-%m-%d}" for name, day in dated), most=_MOST_NAMED)
        found.append(f"**Unlikely dates.** {dates}, far from the other tests. Such a date is ignored.")
    return found


def bad_values(analysis: Analysis) -> str:
    """A sentence on the cells that could not be used, or nothing if there are none."""
    cells = analysis.history.bad_values
    if cells.empty:
        return ""
    columns, rows = listing(map(quoted, cells["column"].unique()), "or", most=3), sorted(set(cells["row"]))
    where = f"{'row' if len(rows) == 1 else 'rows'} {listing(map(str, rows), most=3)}"
    return f"The data has {count(len(cells), 'missing or impossible value')} of {columns}, in {where}."


def funnel(analysis: Analysis) -> _Rows:
    """What was read, and what became of it."""
    steps = analysis.history.funnel[["reason", "label", "rows", "remaining"]].to_numpy().tolist()
    if invalid := steps[-1][-1] - (left := analysis.review.results):
        steps[-1:] = [["invalid", "Found invalid by the audit", invalid, left], ["used", "", 0, left]]
    return [
        {
            "Step": "Results used" if reason == "used" else label,
            "Rows removed": "" if reason in ("read", "used") else rows,
            "Rows left": remaining,
        }
        for reason, label, rows, remaining in steps
    ]


def validity(analysis: Analysis) -> _Rows:
    """What a person's checks found, for each metric that had any."""
    audit, words = analysis.audit, Wording(analysis)
    weights = audit.rows.groupby("role")["weight"].mean()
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
    """Everything that the audit found, for programs."""
    history, audit, review, splits = analysis.history, analysis.audit, analysis.review, analysis.splits
    return {
        "verdict": audit.verdict,
        "simulated": analysis.simulated,
        "shape": history.shape,
        "percent": history.percent,
        "rows_read": history.rows_read,
        "rows_used": history.funnel["remaining"].iloc[-1],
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
        "rare_metrics": analysis.rare_metrics,
        "lasso": analysis.lasso,
        "export_checks": audit.checks,
        "withheld": audit.obstacles,
        "aa": audit.aa,
        "stopping": audit.stopping,
        "reruns": audit.reruns,
        "holdbacks": audit.holdbacks,
    }
