"""Whether offline scores predict online results, as in the appendix's section C."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd
from scipy import special

from abtails.arrays import Estimate, Table
from abtails.estimators.display import Displayed


@dataclass(frozen=True, repr=False)
class Triage(Displayed):
    """The offline scores of the comparisons that have them all, against the online effect.

    Attributes:
        scores: A column for each offline score, as t-statistics.
        below, above: How many scores are under −2 and over 2.
        missing_mass_p: The one-sided binomial test that fewer are under −2.
        halves: For each score, the mean effect where it is at or below its median, and where it is above.
        regression: Table C.1: a row a score and one for the constant, with `coefficient`, `se` and `p`.
        fit: That table's foot: `r2`, `adjusted_r2`, `residual_se`, `residual_df`, `f` and `f_p`.
        rank_p: The same F-test on the ranks of the effects, clustered by experiment. A few huge effects
            cannot decide it, so the verdict rests on it.
    """

    scores: Table
    below: int
    above: int
    missing_mass_p: float
    halves: dict[str, tuple[Estimate, Estimate]]
    regression: Table
    fit: dict[str, float]
    rank_p: float

    @property
    def verdict(self) -> Literal["predictive", "not_shown"]:
        return "predictive" if self.rank_p < 0.05 else "not_shown"

    @property
    def several(self) -> bool:
        """Whether there is more than one score."""
        return self.scores.shape[1] > 1

    @property
    def screened(self) -> bool:
        """Whether low scores are clearly rarer than high ones, as they are if such ideas never reach a test."""
        return self.missing_mass_p < 0.05


def assess_triage(scores: pd.DataFrame, rows: pd.DataFrame) -> Triage | None:
    """`rows` has the `experiment` and the `effect` of each row of `scores`.

    None unless the scores vary independently, over at least five more experiments than there are scores.
    """
    scores = scores.dropna()
    rows, columns = rows.loc[scores.index], scores.columns
    effect = rows["effect"]
    design = np.column_stack([scores, np.ones(len(rows))])
    cluster = pd.factorize(rows["experiment"])[0]
    if rows["experiment"].nunique() < len(columns) + 5 or np.linalg.matrix_rank(design) <= len(columns):
        return None
    from statsmodels.regression.linear_model import OLS

    ols, ranks = OLS(effect.to_numpy(), design).fit(), OLS(effect.rank().to_numpy(), design)
    shared = np.bincount(cluster).max() > 1
    by_rank = ranks.fit(cov_type="cluster", cov_kwds={"groups": cluster}, use_t=True) if shared else ranks.fit()

    def mean_effect(where: pd.Series) -> Estimate:
        return Estimate.from_ratio((effect * where).to_numpy(float), where.to_numpy(float), cluster)

    high = scores > scores.median()
    below, above = int((scores < -2).to_numpy().sum()), int((scores > 2).to_numpy().sum())
    return Triage(
        scores=scores,
        below=below,
        above=above,
        missing_mass_p=float(special.bdtr(below, below + above, 0.5)),
        halves={name: (mean_effect(~high[name]), mean_effect(high[name])) for name in scores.columns},
        regression=pd.DataFrame(
            {"term": [*scores.columns, "Constant"], "coefficient": ols.params, "se": ols.bse, "p": ols.pvalues}
        ),
        fit={
            "r2": ols.rsquared,
            "adjusted_r2": ols.rsquared_adj,
            "residual_se": float(np.sqrt(ols.scale)),
            "residual_df": ols.df_resid,
            "f": ols.fvalue,
            "f_p": ols.f_pvalue,
        },
        rank_p=float(by_rank.f_pvalue),
    )
