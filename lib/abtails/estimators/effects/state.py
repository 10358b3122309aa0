"""What the compiled steps pass around: results, their distribution, and their latent variables.

The symbols are those of docs/methods.md. The last axis of each array is the variant.
"""

from typing import NamedTuple, Self

import numpy as np

from abtails.arrays import Floats, Ints

SIZES = np.append(0.0, np.exp([-1.2, -0.55, 0.0, 0.55, 1.15, 1.85, 2.65, 3.55, 4.55, 5.7, 7.0, 8.5]))
# A lever's strength is normal in each of its states: off; either way; and weak, clear or strong in each direction.
STATE_MEANS = np.array([0.0, 0.0, 0.6, -0.6, 1.7, -1.7, 5.0, -5.0])
STATE_VARIANCES = np.array([0.0, 1.0, 0.45, 0.45, 0.8, 0.8, 2.5, 2.5]) ** 2
STATE_SQUARES = STATE_MEANS**2 + STATE_VARIANCES


class Families(NamedTuple):
    """A *family* is an experiment with several variants, which lie side by side."""

    first: Ints  # by family: its first variant
    end: Ints  # and the one after its last
    area: Ints  # by variant


class Tests(NamedTuple):
    """Some variants' results."""

    z: Floats  # by metric; like the next three, 0 where not measured
    se: Floats  # in the model's units
    precision: Floats  # one over that
    seen: Floats  # 1 where measured
    weight: Floats
    sibling: Floats  # 1 in a family
    control: Floats  # c
    extreme: Ints  # the metric whose z-score is furthest from zero
    families: Families


class Distribution(NamedTuple):
    """The distribution of those variants' true effects and noise, under one value of the parameters."""

    weights: Floats  # of `SIZES`
    root: Floats  # L
    dense: Floats  # L·Lᵀ
    noise: Floats  # N
    skew: Floats  # g
    centre: Floats  # m, by metric and variant
    scale: Floats  # s, by variant
    levers: Floats  # λ, a row each
    on_goal: Floats  # their entries on the goal, by variant
    shares: Floats  # of the states, by lever and area
    alike: float  # ρ
    copying: Floats  # the chance that a sibling takes its family's size, and then its state of each lever
    links: Floats  # ℓ, by metric; 0 for the goal
    surprising: Floats  # ε: by metric, the chance of a surprise


class Latent(NamedTuple):
    """Where a chain stands."""

    size: Floats  # w
    mean: Floats  # by lever: that of its strength, in its present state
    variance: Floats
    idea: Floats  # d, by metric
    control: Floats  # e₀, by metric
    surprise: Floats  # by metric: its variance in its present state, in squared standard errors

    @classmethod
    def at_first(cls, tests: Tests, levers: int) -> Self:
        k, count = tests.z.shape
        return cls(np.ones(count), *(np.zeros((rows, count)) for rows in (levers, levers, k, k, k)))


class RandomNumbers(NamedTuple):
    """The random numbers of one sweep."""

    own: Floats  # uniform, for the size and each lever, by variant
    family: Floats  # the same by family
    shared: Floats  # normal, for e₀ and d, by family
    surprise: Floats  # uniform, for each metric and then for the `extreme` one, by variant
