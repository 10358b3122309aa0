"""The kinds of ideas that a history clearly supports.

Levers swap, split and merge from one draw of the model to the next. So a kind is a pattern over the metrics that some
lever follows in nearly every draw.
"""

from dataclasses import dataclass

import numpy as np

from abtails.arrays import Estimate, Floats
from abtails.estimators.effects.block import Block
from abtails.estimators.effects.comparisons import Comparisons
from abtails.estimators.effects.state import SIZES, STATE_MEANS, STATE_SQUARES

SUPPORT = 0.9
"""The share of the draws in which a kind must be found."""
# Two patterns are one if their cosine is this high. A lever counts if it adds this much to a test's squared z-scores.
_ALIKE, _MATERIAL = 0.9, 0.25
_SEARCHED_DRAWS = 12


@dataclass(frozen=True)
class Kind:
    """Ideas that move some metrics together.

    Attributes:
        moves: The metrics that it clearly moves. The first, its lead, moves by the most standard errors.
        effects: Its effect on each modelled metric, where it moves its lead by 1 or −1. Positive is good.
        one_way: Whether such ideas clearly go this way more than the reverse.
        area: The area that clearly has most of it, and more than its share of the tests, if one has.
        support: The share of the model's draws in which it is found.
    """

    moves: list[str]
    effects: dict[str, Estimate]
    one_way: bool
    area: str | None
    support: float


class _Levers:
    """Arrays by draw and lever.

    Attributes:
        pattern: By metric, in a typical test's standard errors, with a length of 1.
        use: By area: the variance that it adds to the z-scores of the history's average test.
        forward: The share of that which comes from ideas that follow the pattern, and not its reverse.
    """

    def __init__(self, block: Block, comparisons: Comparisons) -> None:
        area, count = block.covariates.place_of_area(comparisons), len(block.covariates.areas) + 1
        self.share_of_tests = np.bincount(area, minlength=count) / area.size
        scales = np.exp(block.slopes @ block.covariates.design(comparisons.on(block.metrics))[0])
        by_area = scales**2 @ np.eye(count)[area] / area.size

        # On the goal, a lever has the entry of the areas that pull it.
        levers, pulls = block.levers.copy(), by_area[:, None] * (block.shares @ STATE_SQUARES)
        levers[..., 0] = np.average(block.on_goal, axis=2, weights=pulls)
        self.se = np.nanmedian(comparisons.on(block.metrics).se, axis=0)
        in_errors = levers * block.units / self.se
        length = np.linalg.norm(in_errors, axis=2, keepdims=True)
        self.pattern = in_errors / length

        real = 1 - block.weights[:, 0]
        size = np.exp(block.weights[:, 1:] @ np.log(SIZES[1:]) / real)
        exposure = (real * size**2)[:, None, None] * by_area[:, None] * length**2
        self.use = exposure * (block.shares @ STATE_SQUARES)
        ahead = exposure * (block.shares @ (STATE_SQUARES * np.heaviside(STATE_MEANS, 0.5)))
        self.forward = ahead.sum(axis=2) / self.use.sum(axis=2)


def find_kinds(block: Block, comparisons: Comparisons) -> list[Kind]:
    """Best supported first. A pattern that clearly moves only one metric is no kind."""
    if not block.levers.size:
        return []
    levers, kinds = _Levers(block, comparisons), []
    weight = levers.use.sum(axis=2)
    left = weight > _MATERIAL
    while left[:_SEARCHED_DRAWS].any():
        candidates = levers.pattern[:_SEARCHED_DRAWS][left[:_SEARCHED_DRAWS]]
        likeness = (np.abs(levers.pattern @ candidates.T) * left[..., None]).max(axis=1)
        cosine = levers.pattern @ candidates[((likeness > _ALIKE) * likeness).mean(axis=0).argmax()]
        matches = left & (np.abs(cosine) > _ALIKE)
        draws = np.flatnonzero(matches.any(axis=1))
        if draws.size < SUPPORT * len(left):
            break
        at = draws, (weight * matches)[draws].argmax(axis=1)
        sign = np.sign(cosine[at])
        forward = np.where(sign > 0, levers.forward[at], 1 - levers.forward[at])
        use = (levers.use * matches[..., None]).sum(axis=1)[draws]
        kinds.append(_describe(block, levers, levers.pattern[at] * sign[:, None], forward, use))
        left &= ~matches
    return [kind for kind in kinds if len(kind.moves) > 1]


def _describe(block: Block, levers: _Levers, pattern: Floats, forward: Floats, use: Floats) -> Kind:
    """The last three have a row for each draw in which the kind was found."""
    typical = np.median(pattern, axis=0)
    strongest_first = np.argsort(-np.abs(typical))
    way = Estimate.from_median(forward - 0.5).sign
    in_units = pattern * levers.se * (way or np.sign(typical[strongest_first[0]]))
    ratios = in_units / np.abs(in_units[:, strongest_first[:1]])
    effects = {metric: Estimate.from_median(each) for metric, each in zip(block.metrics, ratios.T, strict=True)}
    shares = use / use.sum(axis=1, keepdims=True)
    areas = zip(block.covariates.areas, shares.T, levers.share_of_tests, strict=False)
    return Kind(
        moves=[block.metrics[j] for j in strongest_first if effects[block.metrics[j]].sign],
        effects=effects,
        one_way=bool(way),
        area=next((area for area, share, tests in areas if Estimate.from_median(share).lower > max(0.5, tests)), None),
        support=len(pattern) / len(block.levers),
    )
