"""Each area's own rule, a rule that the team states, and non-inferiority tests."""

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, stats

import abtails
from abtails import InputError, Withheld
from abtails.advice.release.policy import Policy, chance_past_margin
from abtails.advice.release.practice import broken_rules, find_practice
from abtails.advice.release.rules import ByArea, GoalPosterior, Threshold
from abtails.estimators.effects.comparisons import NO_HARM_GROUP
from tests.advice.weekly import store
from tests.estimators.effects.support import comparisons
from tests.notebooks.harness import run_chapter


def test_each_areas_rule_is_recovered_and_so_are_the_launches_that_broke_it(rng):
    z, area = rng.normal(0, [1.7, 1.7, 1.7, 4], (600, 4)), np.tile(["a", "b", "c"], 200)
    by_area = {"a": z[:, 1] > 1.96, "b": (z[:, 2] > 1.645) & (z[:, 3] > -1.96), "c": z[:, 1] > -1.96}
    shipped = np.select([area == each for each in by_area], list(by_area.values())).astype(bool)
    z[:2], shipped[:2] = [[1, 0.5, 0, 0], [-1, 0, 3, -3]], True
    data = comparisons(z, 1.0, area=area)
    practice = find_practice(data, pd.Series(shipped, data.index), "m0")
    rules = {"a": Threshold("m1", 1.96, []), "b": Threshold("m2", 1.645, ["m3"]), "c": Threshold("m1", -1.96, [])}
    assert (practice.verdict, practice.rule.areas) == ("followed", rules)
    assert practice.agreement == pytest.approx(2 * (shipped.sum() - 2) / (2 * shipped.sum() - 2))
    broken = broken_rules(data, practice, z[:, 0])
    assert broken[["area", "z", "harmed"]].to_numpy().tolist() == [["b", 3, "m3"], ["a", 0.5, ""]]


@pytest.mark.parametrize("at_random", [0.0, 0.05])
def test_areas_that_share_a_rule_are_not_given_their_own(at_random, rng):
    found = []
    for _ in range(10):
        z = rng.normal(0, 1.5, (300, 5))
        data = comparisons(z, 1.0, area=rng.choice(list("abcde"), 300))
        shipped = (z[:, 1] > 1.96) | (rng.random(300) < at_random)
        found.append(find_practice(data, pd.Series(shipped, data.index), "m0").held_to)
    assert not any(isinstance(rule, ByArea) for rule in found)


@pytest.mark.parametrize(
    ("exceptions", "stated", "broke"), [(4, False, 4), (5, False, None), (5, True, 5), (60, True, 60)]
)
def test_a_launch_breaks_only_a_rule_that_is_stated_or_nearly_always_kept(exceptions, stated, broke):
    """With 20 wins, four exceptions leave an agreement of 40/44, and five of 40/45."""
    z = np.repeat([3.0, -1.0], [20, 180])
    data = comparisons(z, 1.0, area="a")
    record = pd.Series(np.arange(200) < 20 + exceptions, data.index)
    practice = find_practice(data, record, "m0", {"a": Threshold("m0", 1.96, [])} if stated else None)
    assert practice.areas["a"].broke == broke
    assert len(broken_rules(data, practice, z)) == (broke or 0)


@pytest.fixture(scope="module")
def rows():
    """Search and Email ship their wins, and one test in four is a refactor that does nothing."""
    rng, refactor = np.random.default_rng(0), np.arange(160) % 4 == 0
    about = {"area": rng.choice(["Search", "Email"], 160), "test_type": np.where(refactor, "Non-inferiority", "A/B")}
    effect = rng.normal(0, np.where(refactor, 0.2, 1))
    shipped = effect > np.where(refactor, -1.96, 1.96) * 0.2
    return pd.DataFrame(about | {"experiment": range(160), "metric": "sales", "effect": effect, "se": 0.2}).assign(
        shipped=shipped
    )


def weekly(effects, **columns):
    names = [f"new {k}" for k in range(len(effects))]
    return pd.DataFrame({"experiment": names, "metric": "sales", "effect": effects, "se": 0.2} | columns)


@pytest.mark.slow
def test_a_stated_rule_counts_the_launches_and_score_can_apply_it(rows):
    practice = {"Search": {"metric": "sales", "z": 5}, "Email": {"metric": "sales", "z": 0}}
    ideas = rows.query("test_type == 'A/B'").drop(columns="shipped")
    analysis = abtails.analyse(ideas, practice=practice, rule="practice", effects_are="pooled_percent")
    assert analysis.impact.total.launches == (ideas["effect"] > ideas["area"].map({"Search": 1, "Email": 0})).sum()
    assert "uses your stated rule" in run_chapter("release", analysis)
    run = store(analysis)
    scored = abtails.score(run, weekly([0.5, 0.5, 1.2, 1.2], area=["Email", "Search", "Search", ""]))
    assert scored["decision"].tolist() == ["ship", "do_not_ship", "ship", "cannot_tell"]
    assert "2.50, not above 5" in scored["reason"][1]

    (run / "params.yml").write_text((run / "params.yml").read_text().replace("rule: practice", "rule: model"))
    with pytest.raises(InputError, match=r"`rule` in .* contradicts"):
        abtails.score(run, weekly([0.5]))


def test_a_practice_that_no_rule_explains_cannot_be_applied(rows, rng):
    analysis = abtails.analyse(rows.assign(shipped=rng.random(160) < 0.3), rule="practice")
    assert isinstance(analysis.applied_rule, Withheld)
    assert "`practice`" in analysis.applied_rule.remedy


@pytest.mark.parametrize(
    ("practice", "message"),
    [
        ({"metric": "sale"}, "Did you mean 'sales'"),
        ({"Serach": {"metric": "sales"}}, "Did you mean 'Search'"),
        ({"z": 2}, "only `metric` is needed"),
    ],
)
def test_a_stated_rule_that_names_nothing_is_refused(rows, practice, message):
    with pytest.raises(InputError, match=message):
        abtails.analyse(rows, practice=practice).history  # noqa: B018


def test_non_inferiority_tests_are_a_kind_of_their_own_and_ship_unless_they_may_harm(rows):
    analysis = abtails.analyse(rows, ship_cost=0.1, effects_are="pooled_percent")
    ideas, refactors = (rows[(rows["test_type"] == "A/B") == wanted] for wanted in (True, False))
    assert NO_HARM_GROUP in analysis.model.blocks[0].covariates.areas
    wins = (ideas["effect"] > 1.96 * 0.2).groupby(ideas["area"]).mean().to_dict()
    assert {team.area: team.win_rate for team in analysis.teams.teams} == pytest.approx(wins)
    assert len(analysis.scorer.past) == len(ideas)
    cost = analysis.impact.non_inferiority
    assert (cost.launches, cost.delivered.covers(0.0)) == (refactors["shipped"].sum(), True)

    assert analysis.applied_rule.margin == 0.2
    new = weekly([-0.1, -0.1, -0.8], test_type=["non_inferiority", "", "noninferiority"])
    scored = abtails.score(store(analysis), new)
    assert scored["decision"].tolist() == ["ship", "do_not_ship", "do_not_ship"]
    assert "Its result on sales is -0.1%; the chance of harm beyond 0.2% is at most" in scored["reason"][0]
    with pytest.warns(UserWarning, match="no `test_type`"):
        abtails.score(store(analysis), weekly([0.0]))


def test_clear_harm_elsewhere_holds_a_non_inferiority_test_until_its_goal_is_in():
    data = comparisons([[np.nan, -4.0], [0.0, -4.0], [np.nan, 0.0]], 1.0)
    harmed = {"m1": data.z_on("m1") < -3}
    posterior = GoalPosterior(np.zeros(3), np.zeros(3), {}, harmed, past_margin=np.zeros(3), goal_z=data.z[:, 0])
    assert Policy("m0", 0.0, {}, margin=1.0).ships(data, posterior).tolist() == [False, True, True]


@pytest.mark.parametrize("name", ["Platform", NO_HARM_GROUP])
def test_the_rule_for_non_inferiority_tests_can_be_stated(rows, name):
    rows = rows.assign(area=rows["area"].where(rows["test_type"] == "A/B", "Platform"))
    practice = abtails.analyse(rows, practice={name: {"metric": "sales", "z": -1}}).practice
    assert practice.areas[NO_HARM_GROUP].rule == Threshold("sales", -1, [])


def test_harm_within_the_margin_ships_however_clear_it_is(rows):
    run = store(abtails.analyse(rows, harm_margin=3, rule="practice", effects_are="pooled_percent"))
    scored = abtails.score(run, weekly([-2.0, -3.5], test_type="non_inferiority"))
    assert (scored["upper"] < 0).all()
    assert scored["decision"].tolist() == ["ship", "do_not_ship"]


@pytest.mark.parametrize(("effect", "se"), [(0.0, 0.3), (-0.6, 0.3), (-1.0, 2.0)])
def test_the_chance_from_a_result_alone_is_that_of_direct_integration(effect, se):
    def some_effect(t):
        return stats.norm.pdf(t, 0, 0.5) * stats.norm.pdf(effect, t, se) / 3

    everything = integrate.quad(some_effect, -5, 5)[0] + 2 / 3 * stats.norm.pdf(effect, 0, se)
    expected = integrate.quad(some_effect, -5, -0.5)[0] / everything
    assert chance_past_margin(np.array(effect), np.array(se), 0.5) == pytest.approx(expected)
