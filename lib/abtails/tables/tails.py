"""Tables of the tail fits, overall and by area, and their part of `results.json`."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

import pandas as pd

from abtails.arrays import Estimate
from abtails.errors import Withheld
from abtails.estimators.tails.description import AreaFits, Checks, Tails
from abtails.estimators.tails.fit import FAT_BELOW, TailFit, Verdict
from abtails.estimators.tails.planning import Reproduction
from abtails.estimators.tails.prior import Prior
from abtails.parameters.model import Simulation
from abtails.simulators.history import true_priors
from abtails.text import DASH, Wording, escape, listing, number, shorten, with_error

Rows = list[dict[str, object]]

_STATUSES = {"no_signal": "no signal", "normal_tails": "normal tails", "too_few": "too few", "failed": "no stable fit"}
_GROUPS: dict[Verdict, str] = {
    "fat": "Tails are fat",
    "thin": "Tails are thin",
    "cannot_tell": "This history cannot tell",
}
_MOST_NAMED = 8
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
    """The 95% interval for the tail index, in words.

    >>> interval(abtails.TailFit(200, "ok", alpha=1.5, alpha_interval=(1.2, 1.9)))
    '1.2 to 1.9'
    """
    lower, upper = fit.alpha_interval
    if math.isnan(lower):
        return "any value" if math.isinf(upper) else f"up to {_bound(upper)}"
    return f"{_bound(lower)} or more" if math.isinf(upper) else f"{_bound(lower)} to {_bound(upper)}"


def index(fit: TailFit) -> str:
    """The tail index and its interval, to follow "the tail index is".

    >>> index(abtails.TailFit(200, "ok", alpha=1.5, alpha_interval=(1.2, 1.9)))
    '1.5 (95% interval: 1.2 to 1.9)'
    """
    if fit.status == "normal_tails":
        return f"infinite, as in a normal distribution (95% interval: {interval(fit)})"
    return f"{number(fit.alpha)} (95% interval: {interval(fit)})"


def by_verdict(tails: Tails, words: Wording) -> str:
    """Sentences of Markdown on which metrics have which verdict.

    >>> by_verdict(analysis.tails, words)
    'Tails are fat on ... This history cannot tell on ...'
    """
    groups = {lead: list(map(words.name, tails.metrics_that_are(verdict))) for verdict, lead in _GROUPS.items()}
    return " ".join(f"{lead} on {_named(names, 'metrics')}." for lead, names in groups.items() if names)


def area_verdicts(areas: AreaFits) -> str:
    """The same for areas, if any is large enough to fit.

    >>> area_verdicts(analysis.area_tails[analysis.goal])
    'This history cannot tell fat tails from thin in ...'
    """
    groups = {lead: [escape(shorten(a)) for a in areas.areas_that_are(verdict)] for verdict, lead in _GROUPS.items()}
    groups["This history cannot tell fat tails from thin"] = groups.pop(_GROUPS["cannot_tell"])
    return " ".join(
        f"{lead} in {_named(names, 'areas')}." for lead, names in groups.items() if names and areas.compared
    )


def verdicts(tails: Tails, words: Wording) -> Rows:
    """Each metric's tail index and verdict.

    >>> list(verdicts(analysis.tails, words)[0])
    ['Metric', 'Results', 'Tail index', '95% interval', 'Tails']
    """
    return [
        {"Metric": words.label(metric), "Results": fit.n}
        | (dict.fromkeys(_verdict(fit), DASH) | {"Tails": "withheld"} if metric in tails.obstacles else _verdict(fit))
        for metric, fit in tails.fits.items()
    ]


def parameters(tails: Tails, words: Wording, recipe: Simulation | None) -> Rows:
    """The three parameters of each fit that stands, each followed by any simulated truth.

    >>> list(parameters(analysis.tails, words, analysis.recipe)[0])
    ['Metric', 'M', 's', 'α']
    """
    rows: Rows = []
    for metric, fit in tails.standing.items():
        rows.append({"Metric": words.label(metric)} | _parameters(fit))
        rows += [{"Metric": "(simulated truth)"} | _truth(true_priors(recipe, metric))] if recipe else []
    return rows


def refits(checks: Checks) -> Rows:
    """The verdict without the experiments that do most to lower the tail index.

    >>> list(refits(analysis.tails.checks)[0])
    ['Experiments removed', 'Tail index', '95% interval', 'Tails']
    """
    return [{"Experiments removed": removed} | _verdict(fit) for removed, fit in checks.refits.items()]


def unchecked(tails: Tails, words: Wording, worksheet: pd.DataFrame | None = None) -> Rows:
    """The most extreme unaudited results that are on any `worksheet`, each with its lift as a platform shows it.

    >>> list(unchecked(analysis.tails, words)[0])
    ['Experiment', 'Variant', 'Measured effect', 'z-score']
    """
    rows = tails.unchecked if worksheet is None else tails.unchecked.merge(worksheet[["experiment", "variant"]])
    # The control's share of the noise is the treatment's share of the users.
    lifts = words.lift(rows["effect"].to_numpy(float), tails.lead, rows["control_share"].to_numpy(float))
    return [
        {
            "Experiment": shorten(experiment, 30),
            "Variant": shorten(variant, 20),
            "Measured effect": words.units(lift, 3),
            "z-score": number(z, place=-1),
        }
        for experiment, variant, lift, z in zip(rows["experiment"], rows["variant"], lifts, rows["z"], strict=True)
    ]


def by_area(areas: AreaFits, metric: str, recipe: Simulation | None) -> Rows:
    """The appendix's Table D.1, with its stars.

    >>> areas = analysis.area_tails[analysis.goal]
    >>> list(by_area(areas, analysis.goal, analysis.recipe)[0])
    ['Area', 'Results', 'M', 's', 'α']
    """
    rows: Rows = []
    for area, fit in areas.fits.items():
        stars = "*" * ((fit.wald_p < 0.01) + (fit.wald_p < 0.001))
        rows.append({"Area": shorten(area, 30), "Results": fit.n} | _parameters(fit, stars))
        rows += [{"Area": "(simulated truth)"} | _truth(true_priors(recipe, metric, area))] if recipe else []
    return rows


def reproduction(found: Reproduction) -> Rows:
    """The paper's planning figures, published and recomputed.

    >>> paper = {"scale": 0.003, "alpha": 1.3, "sigma": 100, "users": 2e7}
    >>> reproduction(abtails.analyse(published={"planning": paper}).reproduction)[0]["Quantity"]
    'Best bar, as a z-score'
    """
    return [
        {
            "Quantity": _PAPER_FIGURES[key],
            "Published": f"{found.published[key]:g}" if key in found.published else "",
            "Recomputed": number(value, 4),
        }
        for key, value in found.recomputed.items()
    ]


def headlines(tails: Tails, words: Wording) -> dict[str, Estimate | str]:
    """What to compare between runs.

    >>> list(headlines(analysis.tails, words))
    ['Tail index of 120-day revenue', 'Tails']
    """
    index = {f"Tail index of {words.label(tails.lead)}": tails.fit.alpha_estimate}
    return {**(index if tails.lead in tails.standing else {}), "Tails": tails.fit.verdict.replace("_", " ")}


def results(tails: Tails, recipe: Simulation | None) -> dict[str, Any]:
    """The tail fits' part of `results.json`.

    >>> results(analysis.tails, analysis.recipe)["fits"][0]["metric"]
    'revenue_120d'
    """

    def listed(fits: Mapping[str, TailFit]) -> list[dict[str, Any]]:
        return [{"metric": metric, "area": None} | asdict(fit) for metric, fit in fits.items()]

    return {
        "verdict": tails.verdict,
        "fits": listed(tails.fits),
        "unweighted_fits": listed(tails.unweighted),
        "truth": recipe and {metric: true_priors(recipe, metric) for metric in tails.fits},
        "checked_metric": tails.lead,
        "error_factor": tails.error_factor,
        "held_out_gain_over_normal": tails.checks and tails.checks.advantage,
        "without_most_influential": tails.checks.refits if tails.checks else {},
        "unchecked_extremes": tails.unchecked.drop(columns="control_share"),
    }


def area_results(by_metric: Mapping[str, AreaFits] | Withheld) -> dict[str, Any] | None:
    """The same for the fits by area.

    >>> list(area_results(analysis.area_tails))
    ['fits', 'tests']
    """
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


def _named(names: Sequence[str], plural: str) -> str:
    return listing(names) if len(names) <= _MOST_NAMED else f"{len(names):,} {plural}"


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
