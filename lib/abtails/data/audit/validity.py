"""Which comparisons a person should audit, and the weight that the answers give to every row."""

import math
import warnings
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

from abtails.arrays import KEY, Floats
from abtails.estimators.display import Displayed
from abtails.estimators.effects.comparisons import by_role
from abtails.parameters.data import AuditPlan

INVALID_BELOW = 0.5
"""A result whose audited validity is under this is more likely wrong than right."""
TERMS = ("effect", "absolute effect", "squared effect")
_FOLDS = 10
# Fewer audited rows than this say nothing about the others.
_FEWEST_AUDITED = 10
# Flukes have outrun the audit if this many of its smallest extremes are less valid than its random rows by
# more than this gap.
_EDGE, _GAP = 30, 0.3


def trusted(rows: pd.DataFrame) -> pd.DataFrame:
    """The rows that were not audited as invalid."""
    return rows[~(rows["valid_prob"] < INVALID_BELOW)]


@dataclass(frozen=True)
class Lasso:
    """The cross-validation path, and the simplest model within one standard error of the best."""

    penalties: Floats
    error: Floats
    error_se: Floats
    penalty: float
    intercept: float
    coefficients: Floats  # of `TERMS`, in the units of the effects

    @property
    def terms(self) -> list[str]:
        return [term for term, value in zip(TERMS, self.coefficients, strict=True) if value]

    def predict(self, effect: Floats) -> Floats:
        return np.clip(self.intercept + _features(effect) @ self.coefficients, 0.0, 1.0)


def fit_lasso(effect: Floats, validity: Floats, rng: np.random.Generator) -> Lasso | None:
    """None if there are under two rows a fold, or nothing varies."""
    if effect.size < 2 * _FOLDS or np.ptp(validity) == 0 or np.ptp(np.abs(effect)) == 0:
        return None
    from sklearn import linear_model, model_selection

    centre, spread = _features(effect).mean(axis=0), _features(effect).std(axis=0)
    x = (_features(effect) - centre) / spread
    splits = model_selection.KFold(_FOLDS, shuffle=True, random_state=int(rng.integers(2**31)))
    with warnings.catch_warnings(action="ignore"):  # The smallest penalties, never chosen, converge slowly.
        path = linear_model.LassoCV(cv=splits).fit(x, validity)
        error, error_se = path.mse_path_.mean(axis=1), path.mse_path_.std(axis=1, ddof=1) / np.sqrt(_FOLDS)
        penalty = path.alphas_[error <= (error + error_se)[error.argmin()]].max()
        model = linear_model.Lasso(penalty).fit(x, validity)
    coefficients = np.where(np.abs(model.coef_) < 1e-10, 0.0, model.coef_) / spread
    return Lasso(
        path.alphas_, error, error_se, float(penalty), float(model.intercept_ - centre @ coefficients), coefficients
    )


def _features(effect: Floats) -> Floats:
    return np.column_stack([effect, np.abs(effect), effect**2])


@dataclass(frozen=True)
class MetricAudit:
    """What the audit says of one metric.

    Attributes:
        rows: How many are in use.
        audited: How many of them were audited, and `invalid` how many were more likely wrong than right.
        random: How many audited rows are neither extreme nor picked by hand, and so stand for the unaudited ones.
        random_validity: Their mean validity; NaN if they are too few, or none is valid.
        edge_validity: The mean validity of the smallest audited extremes; NaN if there are too few.
        reach: How many of the largest effects were audited.
        lasso: The appendix's model of validity, where it was asked for and enough rows were audited.
    """

    rows: int
    audited: int
    invalid: int
    random: int
    random_validity: float
    edge_validity: float
    reach: int
    lasso: Lasso | None

    @property
    def outrun(self) -> bool:
        """Whether flukes are still common where the audit stops, so that the weights miss many of them."""
        assumed = 1.0 if math.isnan(self.random_validity) else self.random_validity
        return self.audited < self.rows and assumed - self.edge_validity > _GAP


def choose(used: pd.DataFrame, plan: AuditPlan, rng: np.random.Generator) -> pd.DataFrame:
    """One row for each comparison to audit, or already audited, with the reason in `selected_as`.

    The `plan` lists the `largest` effects on the first key metric, the `top_share` on each, and `random` others.
    """
    seen = by_role(used)
    comparison, rank = _comparisons_and_ranks(seen)
    size = seen.groupby("metric")["effect"].transform("size").to_numpy()
    first = (seen["metric"] == plan.key_metrics[0]).to_numpy()
    drawn = rng.permutation(comparison.max() + 1)[comparison] < plan.random
    reasons = {
        "largest": first & (rank < plan.largest),
        "top share": seen["metric"].isin(plan.key_metrics).to_numpy() & (rank < np.ceil(plan.top_share * size)),
        "outlier": used["outlier"].to_numpy(bool),
        "random": drawn | _listed_as(used, "random"),
        "audited": used["valid_prob"].notna().to_numpy(),
    }
    order = np.select(list(reasons.values()), range(len(reasons)), -1)
    at = np.flatnonzero(order >= 0)
    at = at[np.lexsort((rank[at], ~first[at], order[at]))]
    rows = used.iloc[at].assign(selected_as=np.array(list(reasons))[order[at]]).drop_duplicates(KEY)
    return rows[[*KEY, "metric", "effect", "se", "selected_as", "valid_prob", "idea"]].reset_index(drop=True)


def extended(plan: AuditPlan, audits: dict[str, MetricAudit]) -> AuditPlan:
    """The plan, reaching twice as far as the audit has where flukes have outrun it."""
    outrun = {metric: audit for metric, audit in audits.items() if audit.outrun}
    first = outrun.pop(plan.key_metrics[0], None)
    largest = max(plan.largest, 2 * first.reach if first else 0)
    share = max([plan.top_share, *(2 * audit.reach / audit.rows for audit in outrun.values())])
    return plan._replace(largest=largest, top_share=min(share, 1.0))


def weigh(used: pd.DataFrame, plan: AuditPlan, rng: np.random.Generator) -> tuple[pd.DataFrame, dict[str, MetricAudit]]:
    """Add each row's `validity`, and its `weight`: the validity shared among the variations of its idea.

    An audited row keeps its audited validity. The others take that of the audited rows that are not extreme
    (`random`), or the LASSO's prediction (`appendix`), as the plan's `weights` say.
    """
    results = by_role(used)
    comparison, rank = _comparisons_and_ranks(results)
    given, effect = used["valid_prob"].to_numpy(float), results["effect"].to_numpy(float)
    audited, has_idea = ~np.isnan(given), (used["idea"] != "").to_numpy()
    shares = np.where(has_idea, used.groupby(["metric", "idea"])["effect"].transform("size"), 1)
    groups = {str(metric): np.asarray(at) for metric, at in results.groupby("metric").indices.items()}
    # An audit that went on down the list, past the plan, has more extremes than the plan does.
    depth = {
        metric: max(_planned_depth(plan, metric, at.size), int(rank[at][~audited[at]].min(initial=at.size)))
        for metric, at in groups.items()
    }
    extreme = np.isin(comparison, np.concatenate([comparison[at][rank[at] < depth[m]] for m, at in groups.items()]))
    # A worksheet shows which rows were picked out by hand. A column in the data does not, so all of its rows count.
    at_random = _listed_as(used, "random") | ~_listed_as(used, ".").any()
    validity, weight, audits = np.ones(len(used)), np.ones(len(used)), {}
    for metric, at in groups.items():
        seen = at[audited[at]]
        typical, top = seen[~extreme[seen] & at_random[seen]], seen[rank[seen] < depth[metric]]
        stands = typical.size >= _FEWEST_AUDITED and given[typical].max() > 0
        lasso = fit_lasso(effect[seen], given[seen], rng) if plan.weights == "appendix" else None
        # A row with no idea named may yet be a variation of one, as often as the random rows were.
        guess: Floats | float = given[typical].mean() if stands else 1.0
        shared: Floats | float = (given / shares)[typical].mean() if stands else 1.0
        if lasso:
            guess = shared = lasso.predict(effect[at])
        validity[at] = np.where(audited[at], given[at], guess)
        weight[at] = np.where(audited[at] | has_idea[at], validity[at] / shares[at], shared)
        edge = top[np.argsort(rank[top])][-_EDGE:]
        audits[metric] = MetricAudit(
            rows=at.size,
            audited=seen.size,
            invalid=int((given[seen] < INVALID_BELOW).sum()),
            random=typical.size,
            random_validity=float(given[typical].mean()) if stands else math.nan,
            edge_validity=float(given[edge].mean()) if edge.size >= _FEWEST_AUDITED else math.nan,
            reach=top.size,
            lasso=lasso,
        )
    return used.assign(validity=validity, weight=weight), audits


def _planned_depth(plan: AuditPlan, metric: str, rows: int) -> int:
    """How many of a metric's largest effects count as extreme."""
    if metric not in plan.key_metrics:
        return 0
    return max(math.ceil(plan.top_share * rows), plan.largest if metric == plan.key_metrics[0] else 0)


def _listed_as(used: pd.DataFrame, reason: str) -> np.ndarray:
    """Whether a filled-in worksheet gave a reason that matches this pattern for listing each row."""
    if "selected_as" not in used:
        return np.zeros(len(used), dtype=bool)
    return used["selected_as"].str.contains(reason).to_numpy(bool)


def _comparisons_and_ranks(used: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """A number for each row's comparison, and its place among its metric's effects, largest in size first."""
    rank = used["effect"].abs().groupby(used["metric"]).rank(method="first", ascending=False)
    return used.groupby(KEY).ngroup().to_numpy(), rank.to_numpy(int) - 1


@dataclass(frozen=True, repr=False)
class Review(Displayed):
    """The counts that the audit reports.

    Attributes:
        verdict: Whether the worksheet is `untouched`, `begun` or `done`.
        experiments, variants, results, metrics: How many are valid and in use. A result is one variant on one metric.
        running: The experiments among those that have not finished.
        left_out: The results that are not.
        listed: The variants on the worksheet, and `to_check` those of them that have no answer yet.
        audited: The variants with an answer, and `invalid` those more likely wrong than right.
    """

    verdict: Literal["untouched", "begun", "done"]
    experiments: int
    variants: int
    results: int
    metrics: int
    running: int
    left_out: int
    listed: int
    to_check: int
    audited: int
    invalid: int


def take_stock(table: pd.DataFrame, rows: pd.DataFrame, worksheet: pd.DataFrame) -> Review:
    """Count the `rows` in use, of a history's `table`, and their worksheet."""
    checked, to_check = rows[rows["valid_prob"].notna()].drop_duplicates(KEY), int(worksheet["valid_prob"].isna().sum())
    used = trusted(rows)
    return Review(
        verdict="untouched" if checked.empty else "begun" if to_check else "done",
        experiments=used["experiment"].nunique(),
        variants=len(used.drop_duplicates(KEY)),
        results=len(used),
        metrics=used["metric"].nunique(),
        running=used.loc[used["running"], "experiment"].nunique(),
        left_out=len(table) - len(used),
        listed=len(worksheet),
        to_check=to_check,
        audited=len(checked),
        invalid=len(checked) - len(trusted(checked)),
    )
