"""Signs that an export breaks the model's assumptions as a whole, whatever its single rows say."""

import math
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy import special

from abtails.arrays import Z95, Estimate, Floats
from abtails.audit.validity import KEY


@dataclass(frozen=True)
class ExportCheck:
    """Checks of one metric.

    Attributes:
        positive_share, significant_share: The shares of results with z > 0, and with |z| > 1.96.
        selected: Whether results look chosen by their outcome, as when only winners were exported.
        effect_error_corr: The rank correlation of signed effects with their standard errors.
        chosen_by: Another metric whose outcome seems to have decided which results on this one were exported.
        ratio_lifts: Whether effects of undeclared kind clearly rise with their errors, as ratio lifts do.
    """

    positive_share: float
    significant_share: float
    selected: bool
    effect_error_corr: Estimate
    ratio_lifts: bool
    chosen_by: str | None = None

    @property
    def usable(self) -> bool:
        return not (self.selected or self.chosen_by or self.ratio_lifts)


def check_exports(rows: pd.DataFrame, key: list[str], *, lift_declared: bool, complete: bool) -> dict[str, ExportCheck]:
    """Check each metric, and the `key` ones, the goal and its proxies, against the others too.

    With `complete`, the user vouches that no result was left out for its outcome.
    """
    checks = {str(m): _check(part, lift_declared=lift_declared) for m, part in rows.groupby("metric")}
    if complete:
        return {metric: replace(check, selected=False) for metric, check in checks.items()}
    scores = _normal_scores(rows)
    # A metric may be measured only in some areas, where results differ anyway.
    scores -= scores.groupby(rows.groupby(KEY)["area"].first()).transform("mean")
    experiment = pd.factorize(scores.index.get_level_values("experiment"))[0]
    for metric in scores.columns.intersection(key):
        has, suspects = scores[metric].notna().to_numpy(), {}
        for other in scores.columns.drop(metric):
            both = has & scores[other].notna().to_numpy()
            # How the other metric did where this one was exported; over all its own results, that is 0.
            shift = Estimate.from_ratio(np.where(both, scores[other], 0.0), both.astype(float), experiment)
            follows = abs(shift.mean) > max(0.2, shift.upper - shift.lower) and both.sum() >= 20
            if follows or (other in key and checks[other].selected and both.sum() > 0.9 * has.sum()):
                suspects[other] = abs(shift.mean)
        checks[metric] = replace(checks[metric], chosen_by=max(suspects, key=suspects.__getitem__, default=None))
    return checks


def other_influences(rows: pd.DataFrame, chosen: pd.Series, given: list[str]) -> list[str]:
    """The metrics whose results clearly bore on a choice, beyond what the `given` metrics' results explain.

    A metric that is unrelated to the first of those, as a guardrail may be, biases nothing and is not listed.
    `chosen` is true or false for each comparison that was decided on, indexed by experiment and variant.
    """
    scores, found = _normal_scores(rows).reindex(chosen.index), []
    for metric in scores.columns.difference(given):
        seen = scores[[*given, metric]].dropna()
        if len(seen) < 20 or not abs(seen[given[0]].cov(seen[metric])) > max(0.1, 2 / math.sqrt(len(seen))):
            continue
        known = seen[given].to_numpy()
        design = np.column_stack([np.ones(len(seen)), known, known**2, known**3])
        both = np.column_stack([chosen[seen.index].to_numpy(float), seen[metric]])
        choice, result = (both - design @ np.linalg.lstsq(design, both)[0]).round(9).T
        # How much better the chosen did on this metric, in standard deviations, at the same given results.
        lead = Estimate.from_ratio(choice * result, choice**2, pd.factorize(seen.index.get_level_values(0))[0])
        if abs(lead.mean) > max(0.15, 3.5 * (lead.upper - lead.mean) / Z95):
            found.append(metric)
    return found


def _normal_scores(rows: pd.DataFrame) -> pd.DataFrame:
    """A column for each metric, in which its z-scores keep their order and become standard normal."""
    z = rows.assign(z=rows["effect"] / rows["se"]).pivot(index=KEY, columns="metric", values="z")
    return (z.rank() / (z.count() + 1)).transform(special.ndtri)


def _check(rows: pd.DataFrame, *, lift_declared: bool) -> ExportCheck:
    z = (rows["effect"] / rows["se"]).to_numpy()
    corr = _rank_correlation(rows["effect"] * rows["sign"], rows["se"], rows["experiment"])
    # Four standard errors above zero, and large enough to matter.
    rises = corr.mean > max(0.1, corr.upper - corr.lower) and rows["experiment"].nunique() >= 20
    return ExportCheck(
        float((z > 0).mean()), float((np.abs(z) > 1.96).mean()), _selected(z), corr, rises and not lift_declared
    )


def _selected(z: Floats) -> bool:
    """Noise smooths the distribution of z, so a cliff at a bar of significance is a filter's doing."""
    z = z[z != 0]  # Rounded effects pile up there.
    if z.size >= 20 and (z > 0).mean() >= 0.98:
        return True
    for values, bar in ((z, 0.0), (z, 1.645), (z, 1.96), (np.abs(z), 1.645), (np.abs(z), 1.96)):
        below, above = (int(((values >= low) & (values < low + 0.5)).sum()) for low in (bar - 0.5, bar))
        if special.bdtr(below, below + above, 0.35) < 1e-3:
            return True
    return bool(z.size >= 20 and np.abs(z).min() > 1.64)


def _rank_correlation(x: pd.Series, y: pd.Series, experiment: pd.Series) -> Estimate:
    a, b = x.rank().to_numpy(), y.rank().to_numpy()
    if a.std() == 0 or b.std() == 0:
        return Estimate(math.nan, math.nan, math.nan)
    product = (a - a.mean()) * (b - b.mean()) / (a.std() * b.std())
    return Estimate.from_ratio(product, np.ones(a.size), pd.factorize(experiment)[0])
