"""The appendix's model of validity: a LASSO on the effect, its absolute value and its square."""

import warnings
from dataclasses import dataclass

import numpy as np

from abtails.arrays import Floats

TERMS = ("effect", "absolute effect", "squared effect")
_FOLDS = 10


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
