"""Whether the model fits this history, judged on experiments that it has not seen.

docs/methods.md has the equations, under "The check of fit".
"""

from collections.abc import Callable
from dataclasses import astuple, dataclass, replace
from typing import Literal, get_args

import numpy as np
import pandas as pd
from scipy import special

from abtails.advice.checks.baselines import leads_over_baselines
from abtails.advice.checks.folds import MIN_IDEAS, Folds, in_first_experiment, too_few
from abtails.advice.checks.prior_sensitivity import PriorSensitivity
from abtails.arrays import Estimate, Floats
from abtails.data.audit.findings import Audit
from abtails.errors import Withheld
from abtails.estimators.display import Displayed
from abtails.estimators.effects.comparisons import Comparisons
from abtails.estimators.effects.effects import EffectModel

# A misfit matters beyond these: the coverage of 95% intervals, a factor on the errors, and a loss of log score.
LEAST_COVERAGE, MOST_FACTOR, MOST_LOSS = 0.85, 1.4, 0.05
FALSE_ALARMS = 0.05
SIGNAL_ODDS = 20
# With other folds and other draws, the log of those odds varies by a standard deviation of about 1.
_BORDERLINE_EVIDENCE = 2.0
MIN_GROUP, MOST_AREAS = 10, 10
_MOST_VARIANTS, _MOST_RESIDUAL, _MOST_STEPS = 2000, 4.0, 12
_SPLIT_VARIANTS = 3000

NO_SIGNAL = Withheld(
    "The history shows no signal in the goal: its results look much as they would if no idea moved it.",
    "Any advice here would rest on the model's assumptions and not on the data, so none is given.",
)
_DOUBTS = {
    "fails": "The run's model failed its check of fit, so these figures may be off. Its report says where.",
    "no_signal": "The run's history shows no signal in the goal, so figures on it rest mostly on the model's prior.",
}

Kind = Literal["area", "latest", "size", "all"]
_HeldOut = list[tuple[EffectModel, Comparisons]]
"""Whole experiments in parts, each with a model that has not seen it."""


@dataclass(frozen=True)
class Group:
    """How well some held-out experiments were predicted.

    Attributes:
        kind, name: An `area`; a third of the tests by `size`; the `latest`, from the date in `name`; or `all`.
        verdict: `noisy` or `quiet` if `factor` is materially above or below 1; otherwise `missed` if `coverage` is
            clearly and materially below 95%; otherwise `fits`.
        coverage: The share of the goal's results inside their 95% predictive intervals, given the other metrics.
        spread: The root mean square of the whitened residuals on all metrics, which is 1 if model and errors are right.
        factor: If `spread` clearly differs from 1, the factor on the standard errors that would bring it to 1.
    """

    kind: Kind
    name: str
    experiments: int
    verdict: Literal["fits", "noisy", "quiet", "missed"]
    coverage: Estimate
    spread: Estimate
    factor: float | None


@dataclass(frozen=True, repr=False)
class FitCheck(Displayed):
    """The model against experiments that it was not fitted on. Each counts once, whatever its number of variants.

    Attributes:
        verdict: `fails` if a group does not fit or the model is `beaten`; else `fits` with `signal`, or `no_signal`.
        signal: Whether `evidence` tells the model from one in which every effect on the goal is zero.
        evidence: The log likelihood ratio of those two, on the goal's held-out results.
        groups: All the held-out experiments, then the areas, the sizes and the latest.
        causes: The groups that do not fit, of the most specific kind that has any. None is `quiet` if any is `noisy`.
        leads: The model's log score less that of the `goal_only` fit, a `normal` prior and `zero` effects, per
            experiment. Each predicts the goal in one half of a test from the other half.
        beaten: Whether it clearly and materially trails the goal-only fit or the normal prior.
    """

    verdict: Literal["fits", "no_signal", "fails"]
    signal: bool
    evidence: float
    groups: list[Group]
    causes: list[Group]
    leads: dict[str, Estimate]
    beaten: bool
    prior_sensitivity: PriorSensitivity

    @property
    def borderline(self) -> bool:
        """Whether another seed could well decide `signal` the other way."""
        return bool(abs(self.evidence - np.log(SIGNAL_ODDS)) < _BORDERLINE_EVIDENCE)

    @property
    def doubt(self) -> str | None:
        """What to tell whoever uses the model after the report."""
        return _DOUBTS.get(self.verdict)


def check_fit(
    comparisons: Comparisons,
    folds: Folds,
    fit: Callable[[Comparisons], EffectModel],
    audit: Audit,
    prior_sensitivity: PriorSensitivity,
    rng: np.random.Generator,
) -> FitCheck | Withheld:
    """`comparisons` are those that were dealt into `folds`, and `fit` fits the model to the earlier of them."""
    # Each result is taken as sound and on its own: the audit's doubts and any reruns are no part of the prediction.
    tests = replace(comparisons, about=comparisons.about.assign(idea="", valid_prob=1.0))
    reruns = np.isin(tests.experiment, tests.experiment[~in_first_experiment(comparisons)])
    checked = ~reruns & tests.sample(_MOST_VARIANTS, rng)
    if (count := np.unique(tests.experiment[checked & np.isfinite(tests.effect[:, 0])]).size) < MIN_IDEAS:
        return too_few(count)
    design = _design(tests, audit)
    parts = {k: tests[checked & (folds.fold == k)] for k in np.unique(folds.fold[checked])}
    held_out = [(folds.models[k], part) for k, part in parts.items()]
    predicted = pd.concat(_predict(model, part, rng) for model, part in held_out).join(design)
    members = {key: (rows, held_out) for key, rows in _members(predicted).items()}
    if start := _start_of_latest(predicted.dropna(subset="covered")):
        date = tests.about["experiment"].map(design["date"]).to_numpy()
        model, latest = fit(comparisons[date < start]), tests[checked & (date >= start)]
        members["latest", f"{start:%Y-%m-%d}"] = _predict(model, latest, rng).join(design), [(model, latest)]

    level = FALSE_ALARMS / (3 * len(members) + 2)  # One-sided tests: three for each group, and one for each baseline.
    groups = [_judge(*key, *member, level, rng) for key, member in members.items()]
    causes = _causes(groups)

    splits = 2 * int(np.clip(_SPLIT_VARIANTS / checked.sum() / 2, 1, 10))
    score = pd.concat(
        leads_over_baselines(folds.models[k], tests[folds.fold != k], part, splits, rng) for k, part in parts.items()
    )
    leads = {name: Estimate.from_ratio(score[name].to_numpy(), np.ones(len(score))) for name in score.columns}
    z = special.stdtrit(len(score) - 1, 1 - level)
    beaten = any(leads[name].mean < -max(MOST_LOSS, z * leads[name].error) for name in ("goal_only", "normal"))
    evidence = float(predicted["evidence"].sum())
    signal = bool(evidence > np.log(SIGNAL_ODDS))
    return FitCheck(
        verdict="fails" if causes or beaten else "fits" if signal else "no_signal",
        signal=signal,
        evidence=evidence,
        groups=groups,
        causes=causes,
        leads=leads,
        beaten=beaten,
        prior_sensitivity=prior_sensitivity,
    )


def _design(tests: Comparisons, audit: Audit) -> pd.DataFrame:
    """Each experiment's area, date, planned error and weight.

    A test that stops on a win has a large residual. By Wald's second identity, squared residuals still average 1 if
    each counts by how long its test ran.
    """
    se = pd.DataFrame(tests.se)
    relative = tests.about.assign(error=(se / se.median()).median(axis=1))
    design = relative.groupby("experiment").agg({"area": "first", "date": "min", "days": "max", "error": "median"})
    if audit.stopping.verdict == "fewer_days":
        days = design["days"].fillna(design["days"].median())
        return design.assign(weight=days, error=design["error"] * np.sqrt(days))
    if audit.stopped_early:
        return design.assign(weight=design["error"] ** -2, error=np.nan)
    return design.assign(weight=1.0)


def _members(predicted: pd.DataFrame) -> dict[tuple[Kind, str], pd.DataFrame]:
    members: dict[tuple[Kind, str], pd.DataFrame] = {("all", ""): predicted}
    for area in predicted.loc[predicted["area"] != "", "area"].value_counts().index[:MOST_AREAS]:
        members["area", area] = predicted[predicted["area"] == area]
    rank = predicted["error"].round(6).rank(pct=True)
    for third, name in enumerate(["large", "medium", "small"]):
        members["size", name] = predicted[np.ceil(3 * rank) == third + 1]
    return {
        (kind, name): own
        for (kind, name), own in members.items()
        if kind == "all" or MIN_GROUP <= len(own) < len(predicted)
    }


def _start_of_latest(with_goal: pd.DataFrame) -> pd.Timestamp | None:
    """The date that leaves a quarter of these experiments to predict, if there are enough on each side of it."""
    date = with_goal["date"].dropna().dt.normalize()
    start = date.quantile(0.75, interpolation="higher")
    return start if (date < start).sum() >= MIN_IDEAS and (date >= start).sum() >= MIN_GROUP else None


def _precision(model: EffectModel, own: Comparisons) -> Floats:
    """For each comparison, the inverse of the noise's covariance on the metrics that it measured."""
    seen = np.isfinite(own.effect)
    noise = model.noise(own.metrics) * (seen[:, None] & seen[..., None])
    return np.asarray(np.linalg.inv(noise + np.eye(len(own.metrics)) * ~seen[:, None]), dtype=float)


def _residuals(model: EffectModel, own: Comparisons, known: list[str], rng: np.random.Generator) -> Floats:
    """`(y − t)/se` by comparison, metric and draw of `t` given the `known` metrics. It is 0 where not measured."""
    true = model.draw(own.knowing(known), own.metrics, rng)
    draws = min(map(len, true.values()))
    stacked = np.stack([true[metric][:draws].T for metric in own.metrics], axis=1)
    return np.nan_to_num((own.effect[..., None] - stacked) / own.se[..., None])


def _mean_square(model: EffectModel, tests: Comparisons, factor: float, rng: np.random.Generator) -> pd.Series:
    """Each experiment's mean square whitened residual, if its errors are `factor` times those stated."""
    own = replace(tests, se=tests.se * factor).on(model.with_goal(None).metrics)
    residual, measured = _residuals(model, own, own.metrics, rng), np.isfinite(own.effect).sum(axis=1)
    total = (residual * (_precision(model, own) @ residual)).sum(axis=1).mean(axis=1)
    square = pd.Series(total / np.where(measured, measured, np.nan)).clip(1e-12, _MOST_RESIDUAL**2)
    return square.groupby(own.about["experiment"]).mean()


def _predict(model: EffectModel, tests: Comparisons, rng: np.random.Generator) -> pd.DataFrame:
    """Each experiment's `square` residual, and for the goal the share `covered` and the `evidence` of a signal."""
    own = tests.on(model.with_goal(None).metrics)
    parts = [own.metrics.index(part) for part in model.goal_parts]
    others = [metric for metric in own.metrics if metric not in model.goal_parts]
    # A density needs many draws, and a rough fit keeps few.
    residual = np.concatenate([_residuals(model, own, others, rng) for _ in range(2)], axis=2)
    # The residuals on the goal's parts, less what the other metrics' noise predicts, are normal around zero.
    precision = _precision(model, own)[:, parts]
    covariance = np.linalg.inv(precision[..., parts])
    innovation = covariance @ precision @ residual
    innovation_if_zero = innovation + np.nan_to_num(own.z[:, parts, None]) - residual[:, parts]
    below = special.ndtr(innovation / np.sqrt(covariance.diagonal(axis1=1, axis2=2))[..., None]).mean(axis=2)
    covered = pd.DataFrame(np.abs(below - 0.5) < 0.475, dtype=float).where(np.isfinite(own.effect[:, parts]))
    fitted, if_zero = (
        special.logsumexp(-(each * (precision[..., parts] @ each)).sum(axis=1) / 2, axis=1)
        for each in (innovation, innovation_if_zero)
    )
    on_goal = pd.DataFrame({"covered": covered.mean(axis=1), "evidence": fitted - if_zero}).dropna(subset="covered")
    square = _mean_square(model, tests, 1.0, rng).dropna().to_frame("square")
    return square.join(on_goal.groupby(own.about["experiment"]).mean())


def _judge(
    kind: Kind, name: str, rows: pd.DataFrame, held_out: _HeldOut, level: float, rng: np.random.Generator
) -> Group:
    """A group fails on a misfit that has a one-sided p-value under `level`, and is large enough to matter."""
    weight = rows["weight"].to_numpy()
    square = Estimate.from_ratio(weight * rows["square"].to_numpy(), weight)
    log_spread = Estimate.from_error(np.log(square.mean) / 2, square.error / square.mean / 2)
    clear = abs(log_spread.mean) > special.stdtrit(_effective(weight) - 1, 1 - level) * log_spread.error
    factor = _error_factor(held_out, rows["weight"], square.mean, rng) if clear else None

    on_goal = rows.dropna(subset="covered")
    coverage, chance = _coverage(on_goal["covered"].to_numpy(), on_goal["weight"].to_numpy())
    group = Group(kind, name, len(rows), "fits", coverage, Estimate(*np.exp(astuple(log_spread)).tolist()), factor)
    if factor and not 1 / MOST_FACTOR < factor < MOST_FACTOR:
        return replace(group, verdict="noisy" if factor > 1 else "quiet")
    return replace(group, verdict="missed") if coverage.mean < LEAST_COVERAGE and chance < level else group


def _error_factor(held_out: _HeldOut, weight: pd.Series, square: float, rng: np.random.Generator) -> float:
    """The likeliest factor on the errors of the experiments in `weight`: that at which the mean `square` is 1.

    The model takes most of any excess noise for true effects, so residuals alone understate it many times over.
    """
    parts = [(model, part[part.about["experiment"].isin(weight.index).to_numpy()]) for model, part in held_out]
    factor, step = 1.0, MOST_FACTOR if square > 1 else 1 / MOST_FACTOR
    for _ in range(_MOST_STEPS):
        squares = pd.concat(_mean_square(model, part, factor * step, rng) for model, part in parts if len(part))
        beyond = float(np.average(squares[weight.index], weights=weight))
        if (beyond > 1) != (square > 1):
            return float(factor * step ** (np.log(square) / np.log(square / beyond)))
        factor, square = factor * step, beyond
    return factor


def _causes(groups: list[Group]) -> list[Group]:
    """A model that takes one group's excess noise for effects expects too much of the rest, which then look quiet."""
    has_noisy = any(group.verdict == "noisy" for group in groups)
    passed_over = ("fits", "quiet") if has_noisy else ("fits",)
    misfits = [group for group in groups if group.verdict not in passed_over]
    specific = min((group.kind for group in misfits), key=get_args(Kind).index, default=None)
    return [group for group in misfits if group.kind == specific]


def _coverage(covered: Floats, weight: Floats) -> tuple[Estimate, float]:
    """The share covered with Jeffreys' interval, and the binomial chance of so few if it is truly 95%."""
    if not covered.size:
        return Estimate(np.nan, np.nan, np.nan), 1.0
    share, count = float(np.average(covered, weights=weight)), _effective(weight)
    hits, misses = share * count, (1 - share) * count
    lower, upper = special.betaincinv(hits + 0.5, misses + 0.5, [0.025, 0.975])
    chance = special.betainc(misses, hits + 1, 0.05) if misses > 0 else 1.0
    return Estimate(share, min(float(lower), share), max(float(upper), share)), float(chance)


def _effective(weight: Floats) -> float:
    """Kish's effective sample size."""
    return float(weight.sum() ** 2 / (weight @ weight))
