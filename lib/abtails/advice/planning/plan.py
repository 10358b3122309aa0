"""How large a test should be, and whether more ideas would beat bigger tests. docs/methods.md has the equations."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from scipy import special

from abtails.advice.planning.sizing import IdeasLike, Planner, Size
from abtails.advice.release.rules import WIN_Z
from abtails.arrays import Estimate, Floats
from abtails.estimators.effects.ideas import Ideas

TRAFFIC = (0.0625, 0.125, 0.25, 0.5, 1.0, 2.0, 4.0, 8.0)
MORE_IDEAS = (1.1, 1.2, 2.0, 4.0)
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
        bar_z, bar_effect, bar_p: The best bar, as a z-score, an estimate and a one-sided p-value.
        cost_for_significance: The cost of shipping at which z > 1.96 would be the best bar.
        value: A test's worth, for each multiple of the typical traffic in `TRAFFIC`.
        lost_to_significance: The worth given up by shipping at z > 1.96 instead.
        more_ideas: The relative gain from testing k times as many ideas on the same traffic, for each k.
        break_even: The cost of one more idea at which that gain is used up.
        more_traffic: The relative gain from doubling every test's traffic.
        top_share: The share of gains that comes from the best 2% of ideas.
    """

    se: float
    cap: float
    cost: float
    bar_z: Estimate
    bar_effect: Estimate
    bar_p: Estimate
    cost_for_significance: Estimate
    value: dict[float, Estimate]
    lost_to_significance: Estimate
    more_ideas: dict[float, Estimate]
    break_even: dict[float, Estimate]
    more_traffic: Estimate
    top_share: Estimate


@dataclass(frozen=True)
class Planning:
    """How to size tests on the goal.

    Attributes:
        verdict: `underpowered` if a typical test has under half the users that are `enough`, and over a tenth of
            its wins may be false. Otherwise `more_ideas` if twice the ideas clearly gain under every cap, at a
            break-even cost that is known well enough to act on, and else `keep`.
        next_test: The size to run. That is half the typical one for `more_ideas`, and `enough` for an `underpowered`
            team whose rule needs a significant result on the goal, if it is `within_reach`. Otherwise it is the typical
            one, at which the rule was valued.
        within_reach: Whether a test could be `enough`: in a quarter, or with no days on ten times the usual traffic.
        typical: A test of the typical size, and `usual` tests of the history's usual sizes.
        scenarios: The typical test's win rate, in each of the equal parts of its draws.
        worthwhile: The effect above which half of all the ideas' gains lie.
        enough: The test that detects it, and `multiple` its traffic over a typical test's.
        curve: Tests of each multiple of the typical traffic in `TRAFFIC`.
        noise: How many times the stated error the real noise is.
        smaller_caps: `worth` again, with a half and a quarter of the cap.
    """

    verdict: Literal["underpowered", "more_ideas", "keep"]
    next_test: Size
    within_reach: bool
    typical: Size
    usual: list[Size]
    scenarios: dict[IdeasLike, Estimate]
    worthwhile: Estimate
    enough: Size
    multiple: Estimate
    curve: dict[float, Size]
    noise: float
    worth: Worth
    smaller_caps: list[Worth]


def plan_tests(planner: Planner, cost: float, *, needs_proof: bool = False) -> Planning:
    """The release rule `needs_proof` if it ships only significant wins on this metric."""
    se = planner.typical_se
    worth, *smaller = (value_tests(planner, share * planner.cap, cost) for share in (1.0, *_SMALLER_CAPS))
    worthwhile = [[draw.worthwhile() for draw in prior.capped(planner.cap).draws()] for prior in planner.priors]
    good = np.maximum(worthwhile, 1e-3 * se)
    multiple = Estimate.from_median((planner.detects * se / good) ** 2)
    even = worth.break_even[2.0]
    supported = even.upper < _LOOSE * even.lower and all(each.more_ideas[2.0].sign > 0 for each in (worth, *smaller))
    curve = {traffic: planner.size(se / traffic**0.5) for traffic in TRAFFIC}
    too_small = multiple.mean > _TOO_SMALL and curve[1.0].false_win_rate.upper > _OFTEN_FALSE
    enough = planner.size(se / multiple.mean**0.5)
    within_reach = multiple.mean <= _MOST_TRAFFIC if np.isnan(enough.days) else enough.days <= _MOST_DAYS
    next_test = curve[0.5 if supported and not too_small else 1.0]
    return Planning(
        verdict="underpowered" if too_small else "more_ideas" if supported else "keep",
        next_test=enough if too_small and needs_proof and within_reach else next_test,
        within_reach=bool(within_reach),
        typical=curve[1.0],
        usual=planner.usual(),
        scenarios={name: Estimate.from_median(wins) for name, (wins, *_) in planner.scenarios(se).items()},
        worthwhile=Estimate.from_median(good),
        enough=enough,
        multiple=multiple,
        curve=curve,
        noise=planner.noise,
        worth=worth,
        smaller_caps=smaller,
    )


def value_tests(planner: Planner, cap: float, cost: float) -> Worth:
    """Each figure is the median and central 95% of draws in which the planner's `priors` have equal shares."""
    se, noise = planner.typical_se, planner.noise
    capped = [replace(prior.capped(cap), se=se * noise, cost=cost) for prior in planner.priors]
    draws = [prior.draws() for prior in capped]

    def each(figure: Callable[..., float], *arguments: float) -> Floats:
        return np.array([[figure(ideas, *arguments) for ideas in prior] for prior in draws])

    value = {traffic: each(Ideas.value, traffic) for traffic in {*TRAFFIC, *(1 / k for k in MORE_IDEAS)}}
    # A test that changes no decision has no worth to compare with.
    base = np.where(value[1.0] > 1e-9 * se, value[1.0], np.nan)
    bar = each(Ideas.bar)
    return Worth(
        se=se,
        cap=cap,
        cost=cost,
        bar_z=Estimate.from_median(bar * noise),
        bar_effect=Estimate.from_median(bar * noise * se),
        bar_p=Estimate.from_median(special.ndtr(-bar * noise)),
        cost_for_significance=Estimate.from_median(each(Ideas.posterior_mean, WIN_Z / noise)),
        value={traffic: Estimate.from_median(value[traffic]) for traffic in TRAFFIC},
        lost_to_significance=Estimate.from_median(value[1.0] - each(lambda ideas: ideas.value(bar=WIN_Z / noise))),
        more_ideas={k: Estimate.from_median(k * value[1 / k] / base - 1) for k in MORE_IDEAS},
        break_even={k: Estimate.from_median((k * value[1 / k] - value[1.0]) / (k - 1)) for k in MORE_IDEAS},
        more_traffic=Estimate.from_median(value[2.0] / base - 1),
        top_share=Estimate.from_median(each(Ideas.top_share)),
    )
