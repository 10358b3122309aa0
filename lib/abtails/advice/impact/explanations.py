"""The posterior of the launches' effects given their holdbacks, each of whose results has several explanations.

Under any one choice of an explanation for every holdback, all is linear and normal. docs/methods.md has the equations.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from scipy import special

from abtails.arrays import Floats, Ints

Role = Literal["none", "question", "joined", "leads"]
"""A holdback's part in the totals, from the least to the most."""

# Holdbacks are taken in one at a time, and only so many of the likeliest choices go on to meet the next.
_MOST_CHOICES = 300


class Explanation(NamedTuple):
    """Why a holdback's result is what it is: it measures its launches, plus `offset`, plus a normal gap.

    Attributes:
        prior: Its prior chance, and `gap` the gap's standard deviation.
        blame: Each launch's part in the gap, if that is a true effect which their tests missed. None if the gap is the
            holdback's own.
    """

    role: Role
    prior: float
    gap: float = 0.0
    blame: Floats | None = None
    offset: float = 0.0


@dataclass(frozen=True)
class Evidence:
    """One holdback's `result`, which measures the launches' effects times `weights`, with this `error`."""

    weights: Floats
    result: float
    error: float
    explanations: list[Explanation]


def take_in(
    true: Floats, evidence: Sequence[Evidence], rng: np.random.Generator
) -> tuple[Floats, list[dict[Role, float]]]:
    """Draws of the launches' `true` effects given all the holdbacks, and the chance of each role for each holdback.

    Each draw takes one choice of explanations, by its posterior chance, and moves as in an ensemble Kalman filter.
    """
    joint, count = _Joint(true, evidence), len(true)
    choices, chances = joint.likeliest_choices()
    precisions = np.linalg.inv(joint.covariances(choices))

    pulls = np.einsum("cij,cj->ci", precisions, joint.surprises(choices))
    means = true.mean(axis=0) + joint.moves(choices, pulls, gaps=np.zeros(choices.shape))

    # Each draw stands for one of `count` equally likely slices of the posterior, and has exactly its slice's mean.
    slices, reached = rng.permutation(count), np.append(0.0, chances.cumsum())
    middles = (slices + 0.5) / count
    taken = np.searchsorted(reached, middles) - 1
    gaps, noise = rng.standard_normal((2, count, len(evidence)))
    luck = joint.deviations + joint.errors * noise + np.einsum("dj,dji->di", gaps, joint.loadings(choices[taken]))
    pulls = np.einsum("dij,dj->di", precisions[taken], -luck)
    spread = true - true.mean(axis=0) + joint.moves(choices[taken], pulls, gaps)
    # A draw's spread fades away as it is about to change its explanation, so that no interval jumps.
    room = np.minimum(middles - reached[taken], reached[taken + 1] - middles)
    spread *= np.minimum(2 * count * room, 1.0)[:, None]
    moved = _slice_means(means, chances, count)[slices] + spread - spread.mean(axis=0)

    roles: list[dict[Role, float]] = [dict.fromkeys(["joined", "leads", "question"], 0.0) for _ in evidence]
    for of_roles, each, chosen in zip(roles, evidence, choices.T, strict=True):
        for explanation, chance in zip(each.explanations, np.bincount(chosen, chances), strict=False):
            of_roles[explanation.role] += float(chance)
    return moved, roles


def _slice_means(values: Floats, chances: Floats, count: int) -> Floats:
    """The mean of `values` in each of `count` equally likely slices, where each row has one of these `chances`."""
    edges, reached = np.linspace(0, 1, count + 1), np.append(0.0, chances.cumsum())
    sums = [np.interp(edges, reached, np.append(0.0, np.cumsum(chances * column))) for column in values.T]
    return count * np.diff(sums).T


class _Joint:
    """The holdbacks' results and the launches' effects together.

    A set of `choices` has a row for each, and a column for each of the first so many holdbacks.
    """

    def __init__(self, true: Floats, evidence: Sequence[Evidence]) -> None:
        self._evidence, weights = evidence, np.array([each.weights for each in evidence])
        predicted = true @ weights.T
        self.errors = np.array([each.error for each in evidence])
        self.deviations = predicted - predicted.mean(axis=0)
        self._surprise = np.array([each.result for each in evidence]) - predicted.mean(axis=0)
        self._with_launches = self.deviations.T @ true / len(true)
        self._covariance = self.deviations.T @ self.deviations / len(true) + np.diag(self.errors**2)
        # What a gap of one standard deviation does to each launch, and to each holdback's result.
        self._on_launches, self._on_results = [], []
        for own, each in zip(np.eye(len(evidence)), evidence, strict=True):
            blames = [np.zeros(true.shape[1]) if x.blame is None else x.blame for x in each.explanations]
            results = [own if x.blame is None else weights @ x.blame for x in each.explanations]
            gaps = np.array([[x.gap] for x in each.explanations])
            self._on_launches.append(gaps * blames)
            self._on_results.append(gaps * results)

    def likeliest_choices(self) -> tuple[Ints, Floats]:
        """With their posterior chances. That is every choice, for up to three holdbacks."""
        choices, log_priors = np.zeros((1, 0), dtype=np.intp), np.zeros(1)
        logs = log_priors
        for each in self._evidence:
            kept = np.sort(np.argsort(-logs, kind="stable")[:_MOST_CHOICES])
            priors = np.array([explanation.prior for explanation in each.explanations])
            earlier, own = (grid.ravel() for grid in np.meshgrid(kept, np.flatnonzero(priors), indexing="ij"))
            choices, log_priors = np.column_stack([choices[earlier], own]), log_priors[earlier] + np.log(priors[own])
            covariances, surprises = self.covariances(choices), self.surprises(choices)
            misfits = (surprises * np.linalg.solve(covariances, surprises[..., None])[..., 0]).sum(axis=1)
            logs = log_priors - (misfits + np.linalg.slogdet(covariances)[1]) / 2
        return choices, special.softmax(logs)

    def loadings(self, choices: Ints) -> Floats:
        """By choice, by the holdback whose gap it is, and by the result that it moves."""
        held = choices.shape[1]
        return np.stack([self._on_results[j][choices[:, j], :held] for j in range(held)], axis=1)

    def covariances(self, choices: Ints) -> Floats:
        held, loadings = choices.shape[1], self.loadings(choices)
        return np.asarray(self._covariance[:held, :held] + loadings.mT @ loadings)

    def surprises(self, choices: Ints) -> Floats:
        offsets = [np.array([x.offset for x in self._evidence[j].explanations])[own] for j, own in enumerate(choices.T)]
        return np.asarray(self._surprise[: choices.shape[1]] - np.column_stack(offsets))

    def moves(self, choices: Ints, pulls: Floats, gaps: Floats) -> Floats:
        """How far each launch moves, from the surprises over their covariance, and from prior draws of the gaps."""
        gaps = gaps + np.einsum("cji,ci->cj", self.loadings(choices), pulls)
        moves = pulls @ self._with_launches
        for j, on_launches in enumerate(self._on_launches):
            moves += gaps[:, [j]] * on_launches[choices[:, j]]
        return np.asarray(moves)
