"""How often the audit withholds advice from honest exports and from broken ones, and finds the habits of teams."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from abtails.analysis import Analysis
from abtails.parameters.load import validate
from abtails.simulate import company
from validation.checks import Check
from validation.histories import repeat
from validation.worlds import exports, studio, travel
from validation.worlds.company import SHOP
from validation.worlds.exports import BROKEN, HARD_TO_SEE, HONEST, LOOK_ALIKES, MISSING_ERRORS, World, shop, undeclared

HISTORIES, COMPANIES = 100, 40
_SHOP = {"goal": SHOP.metrics[0], "proxy": SHOP.metrics[1], "lower_is_better": list(SHOP.guardrails)}
_STUDIO = {"goal": studio.GOAL, "lower_is_better": studio.GUARDRAILS}
_TRAVEL = {"goal": travel.GOAL, "lower_is_better": travel.LOWER_IS_BETTER}
_COMPANIES: dict[str, tuple[World, dict[str, Any]]] = {
    "The shop": (shop(), _SHOP),
    "The shop, as effects": (undeclared(shop()), _SHOP),
    "The shop, as effects without days": (undeclared(shop("days")), _SHOP),
    "The shop, every test watched, without days": (shop("days", peeking=1.0), _SHOP),
    "The example's company": (lambda rng: company.simulate_company(rng)[0], company.SETTINGS),
    "The studio": (exports.game_studio, _STUDIO),
    "The travel site": (exports.travel_site(), _TRAVEL),
    "The travel site, with ten times the traffic": (exports.travel_site(10), _TRAVEL),
}
_LAUNCH_LOGS = ("The shop", "The studio", "The travel site", "The travel site, with ten times the traffic")


def _audit(world: World, params: dict[str, Any], rng: np.random.Generator) -> dict[str, float]:
    audited = Analysis(validate(params), data=world(rng))
    audit = audited.audit
    return {
        "withheld": bool(audit.obstacles),
        "goal withheld": audited.goal in audit.obstacles,
        "stopped": audit.stopped_early,
        "small": bool(audit.aa.too_small),
    }


def withholding() -> Iterator[Check]:
    cases = {name: (world, {}) for name, world in HONEST.items()} | _COMPANIES
    for name, (world, params) in cases.items():
        found = repeat(name, partial(_audit, world, params), COMPANIES if params else HISTORIES).mean()
        yield Check.share(name, "Advice is withheld", found["withheld"], high=0.03)
        must = name.startswith("stopped_early") or name == "The shop"
        yield Check.share(name, "Early stopping is found", found["stopped"], low=0.9 * must)
        if name == "small_errors":
            yield Check.share(name, "Errors are found too small", found["small"], low=0.9)
        if name == "The example's company":
            yield Check.share(name, "Errors are found too small", found["small"], high=0.1)
    for name, world in (BROKEN | MISSING_ERRORS | HARD_TO_SEE | LOOK_ALIKES).items():
        found = repeat(name, partial(_audit, world, {}), HISTORIES).mean()
        yield Check.share(name, "Advice is withheld", found["withheld"], low=0.95 * (name in BROKEN | MISSING_ERRORS))
    for company_name in _LAUNCH_LOGS:
        world, params = _COMPANIES[company_name]
        name = f"{company_name}, launches only"
        found = repeat(name, partial(_audit, exports.launches_only(world), params), COMPANIES).mean()
        yield Check.share(name, "Advice on the goal is withheld", found["goal withheld"])
