import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from abtails.advice.release.policy import Policy
from abtails.advice.release.rules import GoalPosterior
from abtails.advice.weekly import close_calls as module
from tests.estimators.effects.support import comparisons

POLICY = Policy("m0", 0.0, {"g": 2.0}, least_gain=0.5)


def close_calls(policy, data, posterior, blocked=False):
    return module.close_calls(policy, data, posterior, np.broadcast_to(blocked, len(data))).close


def case(means, risks=0.0, experiments=None):
    """Each estimate has a standard deviation of 1."""
    means, count = np.array(means, dtype=float), len(means)
    names = {"experiment": list(experiments or "abcdefgh"[:count]), "variant": list(map(str, range(count)))}
    posterior = GoalPosterior(means, np.ones(count), {"g": np.broadcast_to(risks, count)}, sd=1.0)
    return comparisons(np.ones(count), 1.0, **names), posterior


def test_a_gain_near_the_bar_is_a_close_call():
    assert close_calls(POLICY, *case([0.1, 0.45, 0.55, 0.9])).tolist() == [False, True, True, False]


def test_so_is_a_risk_near_its_limit_unless_the_gain_is_too_small_anyway():
    assert close_calls(POLICY, *case([2, 2, 2, 0], [0.1, 0.32, 0.6, 0.32])).tolist() == [False, True, False, False]


def test_and_a_choice_between_variants_that_are_about_as_good():
    found = close_calls(POLICY, *case([2.0, 2.05, 1.0, 0.52, 3.0], experiments="aaabb"))
    assert found.tolist() == [True, True, False, False, False]


def test_a_tie_names_the_other_variant_and_a_gain_near_the_bar_names_none():
    found = module.close_calls(POLICY, *case([2.0, 2.05, 0.52], experiments="aab"), np.zeros(3, dtype=bool))
    assert (found.rival.tolist(), found.tied[:2].all()) == ([1, 0, -1], True)


def test_a_much_better_variant_near_a_guardrail_is_no_tie():
    found = module.close_calls(POLICY, *case([4.8, 1.3], [0.32, 0.0], "aa"), np.zeros(2, dtype=bool))
    assert (found.close.tolist(), found.rival.tolist(), found.tied[1]) == ([True, True], [-1, 0], False)
    assert found.near_guardrail["g"].tolist() == [True, False]


def test_a_better_variant_that_cannot_ship_hides_no_close_call():
    found = [
        close_calls(POLICY, *case([0.48, 3.0], experiments="aa"), [False, blocked])[0] for blocked in (False, True)
    ]
    assert found == [False, True]


@settings(derandomize=True, deadline=None, max_examples=50)
@given(st.integers(0, 2**32 - 1))
def test_no_other_decision_changes_with_a_small_error_in_the_estimates(seed):
    rng = np.random.default_rng(seed)
    means, risks = rng.normal(0.6, 0.2, 8), rng.uniform(0.1, 0.5, 8)
    data, posterior = case(means, risks, "aaabbcde")
    _, other = case(means + rng.uniform(-0.05, 0.05, 8), risks + rng.uniform(-0.02, 0.02, 8), "aaabbcde")
    flipped = POLICY.ships(data, posterior) != POLICY.ships(data, other)
    assert not (flipped & ~close_calls(POLICY, data, posterior)).any()
