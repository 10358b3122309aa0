"""Tables of the joint fit of a proxy and the goal, and its part of `results.json`."""

from typing import Any

import numpy as np

from abtails.advice.checks.pair import Assessment
from abtails.errors import Withheld
from abtails.estimators.proxy.marginal2d import PARAMETERS
from abtails.parameters.simulation import Simulation
from abtails.simulators.history import true_priors
from abtails.text import PLAIN, Wording, count, number

Rows = list[dict[str, object]]

_SOURCES = {
    "number": "as given",
    "matrix": "as given",
    "column": "the median in the data",
    "nested": "the median, taking the goal to be zero for just those users whose proxy is zero",
    "aa": "from A/A tests",
}


def titles(pair: Assessment, words: Wording) -> dict[str, str]:
    """What to call each parameter that was estimated."""
    axis = words.units.axis
    names = [axis("Scale, proxy"), axis("Scale, goal"), "True correlation", "Tail index ν"]
    names += [axis("Centre, proxy"), axis("Centre, goal")]
    return {PARAMETERS[k]: names[k] for k in pair.priors.free}


def truth_of(pair: Assessment, recipe: Simulation | None) -> dict[str, float]:
    """The parameters and the noise correlation that this pair was simulated with, less any that differ by area."""
    if not (recipe and recipe.proxy) or (recipe.proxy.name, recipe.goal.name) != (pair.proxy, pair.goal):
        return {}
    proxy = recipe.proxy
    truth = {"true_corr": proxy.true_corr, "scale_proxy": proxy.scale, "location_proxy": proxy.location}
    for name, attribute in ("scale_goal", "scale"), ("location_goal", "location"), ("nu", "alpha"):
        by_area = {getattr(prior, attribute) for prior in true_priors(recipe, pair.goal)}
        if len(by_area) == 1:
            truth[name] = by_area.pop()
    return truth | {"noise_corr": proxy.noise_corr}


def evidence(pair: Assessment) -> str:
    """A sentence on the true correlation: its estimate, or its range if the noise was not measured."""
    if pair.parameters:
        return f"The correlation of their true effects is {PLAIN.phrase(pair.parameters['true_corr'])}."
    means = [estimate.mean for estimate in pair.across.values() if estimate]
    if pair.fit or not means:
        return "The fit failed its checks, so it gives no estimate."
    return (
        "The correlation of their noise was not measured. Depending on it, the correlation of their true effects "
        f"could be from {number(min(means), place=-2)} to {number(max(means), place=-2)}."
    )


def parameters(pair: Assessment, words: Wording, recipe: Simulation | None) -> Rows:
    """Each estimated parameter, beside any simulated truth."""
    truth = truth_of(pair, recipe)
    return [
        {"Parameter": title, "Estimate (95% interval)": PLAIN.cell(pair.parameters[name])}
        | ({"Simulated truth": number(truth.get(name, np.nan))} if truth else {})
        for name, title in titles(pair, words).items()
    ]


def noise_range(pair: Assessment) -> Rows:
    """The true correlation under each plausible noise correlation."""
    return [
        {
            "If the noise correlates by": number(assumed, place=-2),
            "then true effects correlate by": PLAIN.cell(found) if found else "no sound fit",
        }
        for assumed, found in pair.across.items()
    ]


def checks(pair: Assessment) -> Rows:
    """What the fit was given, and its diagnostics."""
    found = {
        "Variants with both metrics": f"{len(pair.pairs.complete):,}",
        "Correlation of measured effects": PLAIN.cell(pair.observed),
        "Noise correlation": f"{PLAIN.cell(pair.noise)}, {_SOURCES[pair.source]}" if pair.source else "not measured",
    }
    if fit := pair.fit:
        d = fit.diagnostics
        found["Effective sample size"] = number(d["ess"])
        if fit.engine == "importance":
            found["Importance sampling"] = f"Pareto k {number(d['pareto_k'], place=-1)}"
        else:
            found["NUTS in PyMC"] = _chains(d["rhat"], d["divergences"])
        found["Diagnostics"] = "passed" if fit.sound else "failed"
        if fit.design_effect > 1.05:
            found["Evidence divided, for shared controls, by"] = number(fit.design_effect)
    if other := pair.agreement:
        found["The paper's latent model in PyMC"] = (
            f"{'agrees' if other.close else 'differs'}; {_chains(other.rhat, other.divergences)}"
        )
        found["Its largest gap in the chance of a gain"] = number(other.prob_positive_gap)
        found["Its largest gap in a mean, in standard deviations"] = number(other.mean_gap)
    return [{"Item": item, "Value": value} for item, value in found.items()]


def results(pair: Assessment | Withheld, recipe: Simulation | None) -> dict[str, Any] | None:
    """The fit's part of `results.json`."""
    if isinstance(pair, Withheld):
        return None
    fit = pair.fit
    return {
        "proxy": pair.proxy,
        "goal": pair.goal,
        "verdict": pair.verdict,
        "complete_pairs": len(pair.pairs.complete),
        "missing_goal": np.isnan(pair.pairs.goal).sum(),
        "observed_corr": pair.observed,
        "noise_corr": pair.noise,
        "noise_source": pair.source,
        "parameters": pair.parameters or None,
        "truth": truth_of(pair, recipe) or None,
        "priors": pair.priors,
        "engine": fit and fit.engine,
        "diagnostics": fit and fit.diagnostics | {"sound": fit.sound, "design_effect": fit.design_effect},
        "engine_agreement": pair.agreement,
        "noise_range": [{"noise_corr": assumed, "true_corr": found} for assumed, found in pair.across.items()],
    }


def _chains(rhat: float, divergences: float) -> str:
    return f"R-hat {number(rhat, place=-3)}, {count(divergences, 'divergence')}"
