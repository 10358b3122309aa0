import math

import pandas as pd
import pytest

from abtails import Estimate, analyse
from abtails.advice.release.policy import Policy
from abtails.advice.release.rules import WIN_Z, ByArea, Threshold
from abtails.estimators.effects.comparisons import NO_HARM_GROUP
from abtails.tables.release import rule_in_words
from abtails.text import Wording


def arms(control, treatment, treated=1000, **params):
    data = pd.DataFrame(
        {"experiment": ["e"], "metric": "m", "control_n": 1000, "treatment_n": treated}
        | {"control_successes": 1000 * control, "treatment_successes": treated * treatment}
    )
    analysis = analyse(data, split_check="none", **params)
    return Wording(analysis), analysis.history.table["effect"].iloc[0]


@pytest.mark.parametrize(("control", "treatment", "treated"), [(0.1, 0.219, 1000), (0.2, 0.04, 1000), (0.1, 0.3, 9000)])
@pytest.mark.parametrize("sign", [1, -1])
def test_a_lift_is_the_platforms(control, treatment, treated, sign):
    words, effect = arms(control, treatment, treated, lower_is_better=["m"] if sign < 0 else [])
    assert words.lift(effect, "m", treated / (1000 + treated)) == pytest.approx(sign * 100 * (treatment / control - 1))
    assert words.label("m") == ("the fall in m" if sign < 0 else "m")


@pytest.mark.parametrize(("turned", "good"), [([], "gain"), (["m"], "fall")])
def test_the_rule_asks_for_what_is_good_for_the_goal(turned, good):
    words, _ = arms(0.1, 0.2, lower_is_better=turned)
    assert rule_in_words(Policy("m", 0.0, {}), words) == f"the best variant if its expected {good} in m is positive"


@pytest.mark.parametrize(("z", "ending"), [(WIN_Z, "is a significant win"), (-WIN_Z, "is no significant loss)")])
def test_non_inferiority_tests_are_an_exception_only_where_their_rule_differs(z, ending):
    rule = ByArea("m", WIN_Z, [], {NO_HARM_GROUP: Threshold("m", z, [])})
    assert rule_in_words(rule, arms(0.1, 0.2)[0]).endswith(ending)


def test_a_metric_cannot_fall_by_more_than_all_of_it():
    words, _ = arms(0.1, 0.2)
    assert words.lift(Estimate(0, -500, 250), "m") == Estimate(0, -100, math.inf)


def test_a_difference_is_left_alone():
    words, effect = arms(0.1, 0.2, effect_scale="difference")
    assert words.lift(effect, "m") == pytest.approx(0.1)


def test_a_lopsided_interval_keeps_its_estimate():
    assert arms(0.1, 0.2)[0].units.cell(Estimate(74, -41, 151_234)) == "70% (−40% to 151,000%)"
