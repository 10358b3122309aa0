"""What `score`, `plan` and `priors` print."""

import shutil
import sys
import textwrap
import warnings
from collections.abc import Callable, Iterator

import pandas as pd

from abtails.arrays import KEY, Estimate
from abtails.data.read.files import write_csv
from abtails.tables.planning import exaggeration
from abtails.text import SHARE, Units, count, number
from abtails.text.markdown import one_line

_DECISIONS = {
    "ship": "SHIP",
    "do_not_ship": "Do not ship",
    "cannot_tell": "Cannot tell",
    "keep_running": "Keep running",
}


def answer(command: Callable[[], pd.DataFrame], readable: Callable[[pd.DataFrame], Iterator[str]]) -> None:
    """Print a command's table, as CSV unless a terminal shows it, and then its warnings as plain lines."""
    with warnings.catch_warnings(record=True) as caught:
        table = command()
    if sys.stdout.isatty():
        print(*readable(table), sep="\n")
    else:
        write_csv(table, sys.stdout)
    for warning in caught:
        print(f"abtails: {warning.message}", file=sys.stderr)


def scores(scored: pd.DataFrame) -> Iterator[str]:
    """A line for each variant, and then the counts."""
    variants = scored.drop_duplicates(KEY)
    for experiment, variant, decision, reason in variants[[*KEY, "decision", "reason"]].to_numpy():
        name = f"{experiment}, {variant}" if variant else experiment
        yield _wrapped(f"{_DECISIONS[decision]:<13}{one_line(f'{name}: {reason}')}", 13)
    counts = variants["decision"].value_counts()
    ship, stop = counts.get("ship", 0), counts.get("do_not_ship", 0)
    unknown = len(variants) - ship - stop
    yield f"\n{count(len(variants), 'variant')}: {ship:,} to ship, {stop:,} not to ship, {unknown:,} undecided."
    if scored["posterior_mean"].notna().any() and scored["lower"].isna().all():
        yield "Pipe this to a file for the posteriors and the four release rules, as CSV."


def plans(planned: pd.DataFrame) -> Iterator[str]:
    """A heading, and then a paragraph for each size of test."""
    units, first = Units("%" * planned.attrs["percent"]), planned.iloc[0]
    where = f" in {first['area']}" if first["area"] else ""
    yield _wrapped(
        one_line(f"A test on {first['metric']}{where}, of an idea like past ones. Brackets are 95% intervals.")
    )
    for _, test in planned.iterrows():
        win, false, over = (
            Estimate(test[name], test[f"{name}_lower"], test[f"{name}_upper"])
            for name in ("win_rate", "false_win_rate", "exaggeration")
        )
        lines = {
            "Users, in both arms": "unknown: the history has no counts"
            if pd.isna(test["users"])
            else f"{test['users']:,}",
            "Days, at a typical test's pace": _days(test["days"]),
            "Standard error": units(test["se"]),
            "Detects, with 80% power": units(test["mde"]),
            "Chance of a win (z > 1.96)": SHARE.cell(win),
            "Wins that are no gain": SHARE.cell(false),
            "Wins overstate by": exaggeration(over),
        }
        yield "\n" + "\n".join(f"  {label:<32}{text}" for label, text in lines.items())


def priors(normals: pd.DataFrame) -> Iterator[str]:
    """A line for each metric, and then where each platform takes the numbers."""
    names = [one_line(metric) for metric in normals["metric"]]
    width = max(map(len, [*names, "Metric"]))
    yield f"{'Metric':<{width}}  {'Mean':>10}  {'SD':>10}  {'SD at mean 0':>12}"
    for name, numbers in zip(names, normals[["mean", "sd", "sd_at_zero"]].to_numpy(), strict=True):
        # A platform's form takes an ordinary minus sign.
        mean, sd, at_zero = (number(each).replace("−", "-") for each in numbers)
        yield f"{name:<{width}}  {mean:>10}  {sd:>10}  {at_zero:>12}"
    yield "\nEach is a relative lift as a fraction (0.01 is 1%), in the metric's own direction.\n"
    for line in (
        'GrowthBook, Bayesian engine only: on each metric, tick "Override organization-level settings" and "Use '
        'proper prior for this metric". Type the Mean as "Prior Mean" and the SD as "Prior Standard Deviation".',
        'GrowthBook with CUPED, or a quantile metric: leave "Prior Mean" at 0 and type the last column instead, so '
        "that every test has the same prior mean. Then state the prior as `growthbook_prior` in your parameters, "
        "or abtails leaves those results out.",
        'Statsig, Bayesian mode only, which is chosen before a test starts: turn on "Use Proper Priors", and give the '
        "Mean and the SD. Its docs state no unit, so multiply by 100 if the form shows a percent sign.",
        f"Eppo: it takes one standard deviation for all metrics. Give {number(normals['sd_at_zero'].iloc[0])}, which "
        f"suits {names[0]}, or the last column's figure for the metric that you decide on.",
    ):
        yield _wrapped(line, 2)


def _days(days: float) -> str:
    return "unknown" if pd.isna(days) else "over a year" if days > 365 else f"{days:,}"


def _wrapped(line: str, indent: int = 0) -> str:
    return textwrap.fill(line, max(shutil.get_terminal_size().columns, 40), subsequent_indent=" " * indent)
