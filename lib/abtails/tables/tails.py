"""Tables of the tail fits, overall and by area, and their part of `results.json`."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

from abtails.arrays import Estimate
from abtails.errors import Withheld
from abtails.estimators.tails.description import AreaFits, Tails
from abtails.estimators.tails.fit import FAT_BELOW, TailFit, Verdict
from abtails.estimators.tails.planning import Reproduction
from abtails.estimators.tails.prior import Prior
from abtails.parameters.simulation import Simulation
from abtails.simulators.history import true_priors
from abtails.text import DASH, Wording, listing, number, shorten, with_error

Rows = list[dict[str, object]]

_STATUSES = {"no_signal": "too noisy", "normal_tails": "infinite", "too_few": "too few results", "failed": "no fit"}
_GROUPS: dict[Verdict, str] = {
    "fat": "Tails are fat",
    "thin": "Tails are thin",
    "cannot_tell": "The data cannot tell fat tails from thin",
}
_PAPER_FIGURES = {
    "bar_z": "Best bar, as a z-score",
    "posterior_mean_at_2": "Shrunk effect at z = 2",
    "posterior_mean_at_4": "Shrunk effect at z = 4",
    "cost_for_significance": "Cost of shipping that would justify z > 1.96",
    "value": "Worth of one test",
    "gain_from_10_percent_more_ideas": "Relative gain from 10% more ideas",
    "gain_from_20_percent_more_ideas": "Relative gain from 20% more ideas",
    "gain_from_10_percent_more_data": "Relative gain from 10% more data",
}


def interval(fit: TailFit) -> str:
    """The 95% interval for the tail index, in words."""
    lower, upper = fit.alpha_interval
    if math.isnan(lower):
        return "any value" if math.isinf(upper) else f"up to {_bound(upper)}"
    return f"{_bound(lower)} or more" if math.isinf(upper) else f"{_bound(lower)} to {_bound(upper)}"


def index(fit: TailFit) -> str:
    """The tail index and its interval, to follow "the tail index is"."""
    if fit.status == "normal_tails":
        return interval(fit)
    return f"{number(fit.alpha)} ({interval(fit)})"


def by_verdict(fits: Mapping[str, TailFit], where: str) -> str:
    """Sentences on which fits have which verdict. Their keys are Markdown, and follow the word `where`."""
    groups = {lead: [name for name, fit in fits.items() if fit.verdict == verdict] for verdict, lead in _GROUPS.items()}
    return " ".join(f"{lead} {where} {listing(names, most=5)}." for lead, names in groups.items() if names)


def verdicts(tails: Tails, words: Wording) -> Rows:
    """Each common metric's tail index and verdict."""
    rows: Rows = []
    for metric in words.common(tails.fits):
        cells = _verdict(fit := tails.fits[metric])
        if metric in tails.obstacles:
            cells = dict.fromkeys(cells, DASH) | {"Tails": "withheld"}
        rows.append({"Metric": words.own(metric), "Results": fit.n} | cells)
    return rows


def area_verdicts(areas: AreaFits) -> Rows:
    """The same for each area that is large enough to fit, if any of them has a verdict."""
    if all(fit.verdict == "cannot_tell" for fit in areas.fits.values()):
        return []
    fits = {area: fit for area, fit in areas.fits.items() if fit.status != "too_few"}
    return [{"Area": shorten(area, 30), "Results": fit.n} | _verdict(fit) for area, fit in fits.items()]


def parameters(tails: Tails, words: Wording, recipe: Simulation | None) -> Rows:
    """The three parameters of each fit that stands, each followed by any simulated truth."""
    rows: Rows = []
    for metric, fit in tails.standing.items():
        rows.append({"Metric": words.label(metric)} | _parameters(fit))
        rows += [{"Metric": "(simulated truth)"} | _truth(true_priors(recipe, metric))] if recipe else []
    return rows


def by_area(areas: AreaFits, metric: str, recipe: Simulation | None) -> Rows:
    """The appendix's Table D.1, with its stars."""
    rows: Rows = []
    for area, fit in areas.fits.items():
        stars = "*" * ((fit.wald_p < 0.01) + (fit.wald_p < 0.001))
        rows.append({"Area": shorten(area, 30), "Results": fit.n} | _parameters(fit, stars))
        rows += [{"Area": "(simulated truth)"} | _truth(true_priors(recipe, metric, area))] if recipe else []
    return rows


def reproduction(found: Reproduction) -> Rows:
    """The paper's planning figures, published and recomputed."""
    return [
        {
            "Quantity": _PAPER_FIGURES[key],
            "Published": f"{found.published[key]:g}" if key in found.published else "",
            "Recomputed": number(value, 4),
        }
        for key, value in found.recomputed.items()
    ]


def headlines(tails: Tails, words: Wording) -> dict[str, Estimate | str]:
    """What to compare between runs."""
    index = {f"Tail index of {words.label(tails.lead)}": tails.fit.alpha_estimate}
    return {**(index if tails.lead in tails.standing else {}), "Tails": tails.fit.verdict.replace("_", " ")}


def results(tails: Tails, recipe: Simulation | None) -> dict[str, Any]:
    """The tail fits' part of `results.json`."""

    def listed(fits: Mapping[str, TailFit]) -> list[dict[str, Any]]:
        return [{"metric": metric, "area": None} | asdict(fit) for metric, fit in fits.items()]

    return {
        "verdict": tails.verdict,
        "fits": listed(tails.fits),
        "unweighted_fits": listed(tails.unweighted),
        "truth": recipe and {metric: true_priors(recipe, metric) for metric in tails.fits},
        "checked_metric": tails.lead,
        "error_factor": tails.error_factor,
        "rests_on_one": tails.rests_on_one,
        "unchecked_extremes": tails.unchecked.drop(columns="control_share"),
    }


def area_results(by_metric: Mapping[str, AreaFits] | Withheld) -> dict[str, Any] | None:
    """The same for the fits by area."""
    if isinstance(by_metric, Withheld):
        return None
    return {
        "fits": [
            {"metric": metric, "area": area} | asdict(fit) | {"wald_p": fit.wald_p}
            for metric, areas in by_metric.items()
            for area, fit in areas.fits.items()
        ],
        "tests": [
            {"metric": metric, "areas_compared": areas.compared, "p_value": areas.p_value}
            for metric, areas in by_metric.items()
        ],
    }


def _verdict(fit: TailFit) -> dict[str, object]:
    return {
        "Tail index": _STATUSES.get(fit.status) or number(fit.alpha),
        "95% interval": interval(fit) if fit.prior else DASH,
        "Tails": fit.verdict.replace("_", " "),
    }


def _parameters(fit: TailFit, stars: str = "") -> dict[str, object]:
    return {
        "M": with_error(fit.location, fit.location_se),
        "s": with_error(fit.scale, fit.scale_se),
        "α": _STATUSES.get(fit.status) or with_error(fit.alpha, fit.alpha_se).replace(" ", f"{stars} "),
    }


def _truth(priors: Sequence[Prior]) -> dict[str, object]:
    """The parameters that were simulated; a range where they differ by area."""

    def span(parameter: str) -> str:
        values = sorted({getattr(prior, parameter) for prior in priors})
        return " to ".join(
            number(value, 3).rstrip("0").rstrip(".") if 1e-4 < abs(value) < 10 else number(value)
            for value in dict.fromkeys([values[0], values[-1]])
        )

    return {"M": span("location"), "s": span("scale"), "α": span("alpha")}


def _bound(value: float) -> str:
    """Enough digits to show on which side of 3 a bound lies."""
    return number(value, 3 if abs(value - FAT_BELOW) < 0.05 else 2)
