"""How large a test should be, and whether more ideas would beat bigger tests. docs/methods.md has the equations."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from abtails.advice.planning.sizing import IdeasLike, Planner, Size
from abtails.arrays import Estimate, Floats
from abtails.estimators.display import Displayed
from abtails.estimators.effects.ideas import Ideas

TRAFFIC = (0.0625, 0.125, 0.25, 0.5, 1.0, 2.0, 4.0, 8.0)
_SMALLER_CAPS = (0.5, 0.25)
# Tests are underpowered if they would need this many times their users to be large enough, and if more than this
# share of their wins may be false.
_TOO_SMALL, _OFTEN_FALSE = 2.0, 0.1
# A break-even cost whose interval's ends are further apart than this factor is nothing to act on.
_LOOSE = 5.0
_MOST_DAYS, _MOST_TRAFFIC = 90, 10


@dataclass(frozen=True)
class Worth:
    """What a test of the typical size is worth, if the decision rests on the goal alone.

    Attributes:
        se, cap, cost: The typical standard error, the largest effect allowed, and the cost of shipping.
        bar_z: The z-score above which it is best to ship.
        value: What the test adds to deciding with no test at all.
        twice_the_ideas: The relative gain from testing twice as many ideas on the same traffic.
        break_even: The cost of one more idea at which that gain is used up.
        top_share: The share of the gain that comes from the best 2% of ideas.
    """

    se: float
    cap: float
    cost: float
    bar_z: Estimate
    value: Estimate
    twice_the_ideas: Estimate
    break_even: Estimate
    top_share: Estimate


@dataclass(frozen=True, repr=False)
class Planning(Displayed):
    """How to size tests on the goal.

    Attributes:
        verdict: `underpowered` if a typical test has under half the users that are `enough`, and over a tenth of
            its wins may be false. Otherwise `more_ideas` if twice the ideas clearly gain under every cap, at a
            break-even cost that is known well enough to act on, and else `keep`.
        next_test: The size to run. That is half the typical one for `more_ideas`, and `enough` for an `underpowered`
            team whose rule needs a significant result on the goal, if a team could run it. Otherwise it is the
            typical one, at which the rule was valued.
        typical: A test of the typical size, and `usual` tests of the history's usual sizes.
        scenarios: The typical test's win rate, in each of the equal parts of its draws.
        worthwhile: The effect above which half of all the ideas' gains lie.
        enough: The test that detects it, and `multiple` its traffic over a typical test's.
        curve: Tests of each multiple of the typical traffic in `TRAFFIC`.
    """

    verdict: Literal["underpowered", "more_ideas", "keep"]
    next_test: Size
    typical: Size
    usual: list[Size]
    scenarios: dict[IdeasLike, Estimate]
    worthwhile: Estimate
    enough: Size
    multiple: Estimate
    curve: dict[float, Size]
    worth: Worth


def plan_tests(planner: Planner, cost: float, *, needs_proof: bool = False, by_model: bool = True) -> Planning:
    """The release rule `needs_proof` if it ships only significant wins on this metric.

    Smaller tests pay only if they are decided `by_model`, and not by significance.
    """
    se = planner.typical_se
    worth, *smaller = (value_tests(planner, share * planner.cap, cost) for share in (1.0, *_SMALLER_CAPS))
    worthwhile = [[draw.worthwhile() for draw in prior.capped(planner.cap).draws()] for prior in planner.priors]
    good = np.maximum(worthwhile, 1e-3 * se)
    multiple = Estimate.from_median((planner.detects * se / good) ** 2)
    even = worth.break_even
    more_ideas_gain = all(each.twice_the_ideas.sign > 0 for each in (worth, *smaller))
    supported = by_model and more_ideas_gain and even.upper < _LOOSE * even.lower
    curve = {traffic: planner.size(se / traffic**0.5) for traffic in TRAFFIC}
    too_small = multiple.mean > _TOO_SMALL and curve[1.0].false_win_rate.upper > _OFTEN_FALSE
    enough = planner.size(se / multiple.mean**0.5)
    within_reach = multiple.mean <= _MOST_TRAFFIC if np.isnan(enough.days) else enough.days <= _MOST_DAYS
    next_test = curve[0.5 if supported and not too_small else 1.0]
    return Planning(
        verdict="underpowered" if too_small else "more_ideas" if supported else "keep",
        next_test=enough if too_small and needs_proof and within_reach else next_test,
        typical=curve[1.0],
        usual=planner.usual(),
        scenarios={name: Estimate.from_median(wins) for name, (wins, *_) in planner.scenarios(se).items()},
        worthwhile=Estimate.from_median(good),
        enough=enough,
        multiple=multiple,
        curve=curve,
        worth=worth,
    )


def value_tests(planner: Planner, cap: float, cost: float) -> Worth:
    """Each figure is the median and central 95% of draws in which the planner's `priors` have equal shares."""
    se, noise = planner.typical_se, planner.noise
    capped = [replace(prior.capped(cap), se=se * noise, cost=cost) for prior in planner.priors]
    draws = [prior.draws() for prior in capped]

    def each(figure: Callable[..., float], *arguments: float) -> Floats:
        return np.array([[figure(ideas, *arguments) for ideas in prior] for prior in draws])

    value, of_half = each(Ideas.value, 1.0), each(Ideas.value, 0.5)
    # A test that changes no decision has no worth to compare with.
    base = np.where(value > 1e-9 * se, value, np.nan)
    return Worth(
        se=se,
        cap=cap,
        cost=cost,
        bar_z=Estimate.from_median(each(Ideas.bar) * noise),
        value=Estimate.from_median(value),
        twice_the_ideas=Estimate.from_median(2 * of_half / base - 1),
        break_even=Estimate.from_median(2 * of_half - value),
        top_share=Estimate.from_median(each(Ideas.top_share)),
    )
