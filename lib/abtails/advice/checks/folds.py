"""Holding results out from the model: whole experiments in folds, or a part of each test's traffic.

Draw `e` from the noise's own distribution. Then `y + √τ·e` and `y − e/√τ` are independent given the true effect, as
if the test's traffic had been split 1 to τ.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from abtails.arrays import Flags, Floats, Ints
from abtails.errors import Withheld
from abtails.estimators.display import Displayed
from abtails.estimators.effects.comparisons import Comparisons
from abtails.estimators.effects.effects import EffectModel
from abtails.estimators.effects.weighted import WeightedGoal

FOLDS = 3
MIN_IDEAS = 20


@dataclass(frozen=True, repr=False)
class Folds(Displayed):
    """Some comparisons, dealt into folds by idea.

    Attributes:
        fold: Each comparison's fold.
        models: For each fold, the model fitted on the others. Its fit is rough, so it can only understate the model.
    """

    fold: Ints
    models: dict[int, EffectModel]


def fit_folds(
    comparisons: Comparisons, fit: Callable[[Comparisons], EffectModel], rng: np.random.Generator
) -> Folds | Withheld:
    """Each experiment goes, whole, to the fold of its first variant's idea."""
    _, first_variants = np.unique(comparisons.experiment, return_index=True)
    leading_idea = comparisons.idea[first_variants][comparisons.experiment]
    has_goal = np.isfinite(comparisons.effect[:, 0])
    if (count := np.unique(leading_idea[has_goal]).size) < MIN_IDEAS:
        return too_few(count)
    fold = (rng.permutation(comparisons.idea.max() + 1) % FOLDS)[leading_idea]
    return Folds(fold, {int(k): fit(comparisons[fold != k]) for k in np.unique(fold)})


def too_few(ideas: int) -> Withheld:
    return Withheld(
        "This history is too small to tell whether the model fits it. Holding experiments out needs the goal's "
        f"result on {MIN_IDEAS} ideas, and there are {ideas}.",
        "",
    )


def in_first_experiment(comparisons: Comparisons) -> Flags:
    """Whether each is its idea's first run. Whether an idea was run again depended on how that went."""
    about = comparisons.about.assign(number=comparisons.experiment, idea=comparisons.idea)
    first = about.sort_values("date", kind="stable").groupby("idea")["number"].transform("first")
    return np.asarray(comparisons.experiment == first.sort_index())


def split(
    own: Comparisons, noise: Floats, tau: float, splits: int, rng: np.random.Generator, goal: WeightedGoal | None = None
) -> tuple[Comparisons, Floats]:
    """An even number of copies of the comparisons, one after another, and the goal's result on the rest of each."""
    root, share = np.linalg.cholesky(noise + 1e-6 * np.eye(len(noise))), own.about[["control_share"]].to_numpy()
    control, treatment = rng.standard_normal((2, splits // 2, *own.effect.shape)) @ root.T
    e = (np.sqrt(share) * control[:, own.experiment] + np.sqrt(1 - share) * treatment) * own.se
    e = np.concatenate([e, -e]).reshape(-1, len(noise))
    if goal:
        e[:, 0] = goal.total(e[:, [own.metrics.index(part) for part in goal.parts]])
    copies = own[np.tile(np.arange(len(own)), splits)]
    # Each copy is an experiment of its own, and is read with no knowledge of reruns.
    experiment = (own.experiment + len(own) * np.arange(splits)[:, None]).ravel()
    seen = replace(
        copies,
        effect=copies.effect + math.sqrt(tau) * e,
        se=copies.se * math.sqrt(1 + tau),
        about=copies.about.assign(experiment=experiment, idea=""),
    )
    return seen, copies.effect[:, 0] - e[:, 0] / math.sqrt(tau)
