"""The table of the offline scores, and their part of `results.json`."""

from typing import Any

from abtails.estimators.tails.triage import Triage
from abtails.text import number, shorten, with_error


def regression(triage: Triage) -> list[dict[str, object]]:
    """The appendix's Table C.1."""
    fit, scores = triage.fit, triage.scores.shape[1]
    terms = [
        (shorten(term), with_error(coefficient, se) + "*" * sum(p < level for level in (0.1, 0.05, 0.01)))
        for term, coefficient, se, p in triage.regression.to_numpy()
    ]
    foot = [
        ("Variants", len(triage.scores)),
        ("R²", number(fit["r2"], place=-3)),
        ("Adjusted R²", number(fit["adjusted_r2"], place=-3)),
        ("Residual standard error", f"{number(fit['residual_se'])} (df = {fit['residual_df']:.0f})"),
        ("F statistic", f"{number(fit['f'])} (df = {scores}; {fit['residual_df']:.0f})"),
    ]
    return [{"Term": term, "Coefficient (standard error)": value} for term, value in [*terms, *foot]]


def results(triage: Triage) -> dict[str, Any]:
    """The chapter's part of `results.json`."""
    found = {key: value for key, value in vars(triage).items() if key != "scores"}
    return found | {"n": len(triage.scores), "predictive": triage.verdict == "predictive"}
