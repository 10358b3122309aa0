"""How often each check raises an alarm on honest histories, and how often it catches its fault. No model is fitted."""

from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from abtails import Analysis, InputError, analyse
from abtails.parameters.load import read_file
from validation import companies, upworthy
from validation.checks import Check
from validation.histories import repeat
from validation.worlds import exports, store, studio, travel
from validation.worlds.designs import DESIGNS, LIKE_A_FAULT, LOST_ARMS, MARKED_LOGS, TO_REFUSE, all_shipped
from validation.worlds.exports import BROKEN, HARD_TO_SEE, HONEST, LOOK_ALIKES, MISSING_ERRORS, World, shop, undeclared

HISTORIES, FAULTY, COMPANIES = 70, 30, 10
_MOST_FALSE_ALARMS = 0.03
_PARAMETERS = Path(__file__).parents[1] / "params"
_Settings = Mapping[str, object]
# These only name what is unusual and keep it, and an honest history may truly be unusual. So they have no target.
_ONLY_NAMED = ("Named: an unusual error", "Named: an unusual split", "Named: only winners", "Named: an outlier")
# The alarms that are true in a history that has these words in its name.
_HABITS = {
    "Early stopping is found": (
        "stopped",
        "The shop",
        "The marketplace",
        "The example",
        "subscription",
        "business",
        "publisher",
    ),
    "A/A tests find errors too small": ("small_errors",),
}


def _arms(company: companies.Company) -> World:
    return lambda rng: company.fresh(rng, company.experiments)[0]


def _seed(rng: np.random.Generator) -> int:
    return int(rng.integers(2**31))


_SHOP, _STUDIO, _TRAVEL = (each.settings for each in (companies.SHOP, companies.STUDIO, companies.TRAVEL))
_LOGGED: dict[str, tuple[World, _Settings]] = {
    "The shop": (shop(), _SHOP),
    "The studio": (exports.game_studio, _STUDIO),
    "The travel site": (exports.travel_site(), _TRAVEL),
}
_COMPANIES: dict[str, tuple[World, _Settings]] = {
    **{name: (_arms(each), each.settings) for name, each in companies.COMPANIES.items()},
    "The shop, as effects without days": (undeclared(shop("days")), _SHOP | {"guardrails": {}}),
    "The store": (lambda rng: store.simulate(_seed(rng))[0], {"goal": store.GOAL}),
    "The studio, with snapshots": (lambda rng: studio.simulate(_seed(rng), 100, novelty=2, weekly=True)[0], _STUDIO),
    "The travel site, with snapshots": (lambda rng: travel.simulate(_seed(rng), 100, weekly=True)[0], _TRAVEL),
}


def _alarms(analysis: Analysis) -> dict[str, float]:
    """Whether each check raised an alarm. For a check of single tests, it is the share of tests that it took."""
    history, audit = analysis.history, analysis.audit
    table, checks = history.table, audit.checks.values()
    is_log = any("only launches" in obstacle.reason for obstacle in audit.obstacles.values())

    def tests_left_out(reason: str) -> float:
        return (table["excluded_by"] == reason).groupby(table["experiment"]).any().mean()

    return {
        "Tests left out: a broken split": tests_left_out("split_mismatch"),
        "Tests left out: an impossible error": tests_left_out("unusual_error"),
        "Withheld: for any reason": bool(audit.obstacles),
        "Withheld: a log of launches": is_log,
        "Withheld: a cliff": not is_log and any(check.selected and not check.missing_errors for check in checks),
        "Withheld: chosen by another metric": any(check.chosen_by for check in checks),
        "Withheld: missing errors": any(check.missing_errors for check in checks),
        "Withheld: errors follow effects": any(check.ratio_lifts for check in checks),
        "Withheld: flukes outrun the audit": any(metric.outrun for metric in audit.metrics.values()),
        "Early stopping is found": audit.stopped_early,
        "A/A tests find errors too small": bool(audit.aa.too_small),
        "Broken splits bunch in time": analysis.splits.verdict == "bunched",
        "A date is isolated": not history.isolated_dates.empty,
        "Named: an unusual error": table["unusual"].any(),
        "Named: an unusual split": (history.split["status"] == "unusual").any(),
        "Named: only winners": audit.only_winners,
        "Named: an outlier": table["outlier"].any(),
    }


def _audit(world: World, settings: _Settings, rng: np.random.Generator) -> dict[str, float]:
    data = world(rng)
    goal = {"goal": data["metric"].iloc[0]} if "metric" in data else {}
    try:
        alarms = _alarms(analyse(data, **goal | settings))
    except InputError as refusal:
        causes = {"the units differ": "Refused: the units differ", "be cumulative": "Refused: not cumulative"}
        known = {alarm: words in str(refusal) for words, alarm in causes.items()}
        if not any(known.values()):
            raise
        return known
    return {"Refused: the units differ": False, "Refused: not cumulative": False} | alarms


def _rates(name: str, world: World, settings: _Settings | None = None, count: int = FAULTY) -> pd.Series:
    found = repeat(f"Checks: {name}", partial(_audit, world, settings or {}), COMPANIES if settings else count)
    return found.astype(float).fillna(0.0).mean()


def _raised(name: str, rates: pd.Series) -> Iterator[Check]:
    for alarm, rate in rates[rates > 0].items():
        yield Check.share(name, str(alarm), rate)


def false_alarms() -> Iterator[Check]:
    """Each check's mean rate over the kinds of honest history, and then every kind in which it is over the target."""
    cases = {name: (world, {}) for name, world in (HONEST | DESIGNS).items()} | _COMPANIES
    rates = pd.DataFrame(
        {name: _rates(name, world, settings, HISTORIES) for name, (world, settings) in cases.items()}
    ).fillna(0.0)
    for alarm, by_history in rates.iterrows():
        has_habit = [any(words in name for words in _HABITS.get(str(alarm), ())) for name in cases]
        for name, rate in by_history[has_habit].items():
            yield Check.share(
                str(name), f"{alarm}, rightly", rate, low=0.9 * str(name).startswith(("stopped", "small"))
            )
        honest = by_history.mask(has_habit).dropna()
        most = 1.0 if alarm in _ONLY_NAMED else _MOST_FALSE_ALARMS
        yield Check.share(f"Mean of {len(honest)} kinds", str(alarm), honest.mean(), high=most)
        highest = honest[(honest > _MOST_FALSE_ALARMS) | (honest.index == honest.idxmax())]
        for name, rate in highest[highest > 0].items():
            yield Check.share(str(name), str(alarm), rate, high=most)
    for name, world in (LOOK_ALIKES | LIKE_A_FAULT).items():
        yield from _raised(name, _rates(name, world))
    yield from _real_histories()


def _real_histories() -> Iterator[Check]:
    """Each is read with the default check of splits, whatever its parameter file says."""
    for name, file in {"asos": "asos_digital_experiments.csv", "upworthy": upworthy.FILE.name}.items():
        path = upworthy.FILE.with_name(file)
        if not path.exists():
            yield Check(name, "skipped", f"{file} is not in ../shared/data")
            continue
        settings = read_file(_PARAMETERS / f"{name}.yml") | {"data": path, "split_check": "auto"}
        yield from _raised(name, pd.Series(_alarms(analyse(**settings)), dtype=float))


def detection() -> Iterator[Check]:
    withheld = "Withheld: for any reason"
    for name, world in (BROKEN | MISSING_ERRORS | HARD_TO_SEE | MARKED_LOGS).items():
        rates = _rates(name, world)
        yield Check.share(name, withheld, rates[withheld], low=0.95 * (name in BROKEN | MISSING_ERRORS))
        yield from _raised(name, rates[["Named: only winners"]])
    for name, (world, settings) in _LOGGED.items():
        log = exports.launches_only(world)
        for kind, export in {"launches only": log, "launches only, marked": all_shipped(log)}.items():
            rates = _rates(f"{name}, {kind}", export, settings)
            yield from _raised(f"{name}, {kind}", rates[[withheld, "Named: only winners"]])
    for name, world in TO_REFUSE.items():
        yield from _raised(name, _rates(name, world).filter(regex="Refused|unusual error"))
    for name, world in LOST_ARMS.items():
        yield from _raised(name, _rates(name, world)[["Tests left out: a broken split"]])
