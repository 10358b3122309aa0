"""The report's words for things that several chapters mention."""

import math
from collections.abc import Sequence

from abtails.papers.prior import Prior
from abtails.papers.tails import TailFit
from abtails.text.numbers import DASH, number, with_error

RULE_NAMES = {
    "proxy_significant": "Proxy significant",
    "goal_significant": "Goal significant",
    "posterior_95": "Posterior 95%",
    "posterior_mean": "Posterior mean",
}
PAPER_FIGURES = {
    "bar_z": "Best bar, as a z-score",
    "posterior_mean_at_2": "Shrunk effect at z = 2",
    "posterior_mean_at_4": "Shrunk effect at z = 4",
    "cost_for_significance": "Cost of shipping that would justify z > 1.96",
    "value": "Worth of one test",
    "gain_from_10_percent_more_ideas": "Relative gain from 10% more ideas",
    "gain_from_20_percent_more_ideas": "Relative gain from 20% more ideas",
    "gain_from_10_percent_more_data": "Relative gain from 10% more data",
}
_STATUSES = {
    "no_signal": "no signal",
    "normal_tails": "normal tails",
    "too_few": "too few",
    "failed": "no stable fit",
}


def alpha_interval(fit: TailFit) -> str:
    lower, upper = fit.alpha_interval
    if math.isnan(lower):
        return "any value" if math.isinf(upper) else f"up to {number(upper)}"
    return f"{_near_three(lower)} or more" if math.isinf(upper) else f"{_near_three(lower)} to {_near_three(upper)}"


def fit_cells(fit: TailFit, *, stars: bool = False) -> dict[str, object]:
    """A tail fit as a row of a table. A fit that is not `ok` gives its status in place of α."""
    alpha = _STATUSES.get(fit.status) or with_error(fit.alpha, fit.alpha_se)
    if stars and fit.status == "ok":
        alpha = alpha.replace(" ", "*" * ((fit.wald_p < 0.01) + (fit.wald_p < 0.001)) + " ")
    return {
        "n": fit.n,
        "M": with_error(fit.location, fit.location_se),
        "s": with_error(fit.scale, fit.scale_se),
        "α": alpha,
        "Interval for α": DASH if fit.status == "too_few" else alpha_interval(fit),
        "Tails": fit.verdict.replace("_", " "),
    }


def truth_cells(priors: Sequence[Prior]) -> dict[str, object]:
    """The parameters that were simulated, as a row of the same table; a range where they differ by area."""

    def span(parameter: str) -> str:
        values = sorted({getattr(prior, parameter) for prior in priors})
        return " to ".join(
            number(value, 3).rstrip("0").rstrip(".") if 0 < abs(value) < 10 else number(value)
            for value in dict.fromkeys([values[0], values[-1]])
        )

    return {"M": span("location"), "s": span("scale"), "α": span("alpha")}


def _near_three(value: float) -> str:
    """Enough digits to show on which side of 3 a bound lies."""
    return number(value, 3 if abs(value - 3) < 0.05 else 2)
