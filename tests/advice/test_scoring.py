"""`score`: one posterior, one decision, and a reason that names what decided it."""

import io
import json
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from abtails import InputError, Withheld, analyse, form, score
from abtails.advice.release.policy import Policy
from abtails.advice.release.rules import Threshold
from abtails.arrays import KEY
from abtails.cli import main
from tests.advice.weekly import METRICS, SHOP, shop, store

POSTERIOR = ["posterior_mean", "prob_positive", "lower", "upper"]
MODELS_RULE = Policy("ltv_90d", 0.0, {"refund_rate": 2.0})
GOOD, PUSHY, BAD = [3, 3, 1, 0], [3, 6, 1, 18], [-3, -3, -1, 0]


@pytest.fixture
def run_with(tmp_path):
    """A copy of the shop's run, with another rule or model."""

    def make(rule=MODELS_RULE, **changes):
        _, analysis, run = shop()
        shutil.copytree(run, tmp_path / "run", dirs_exist_ok=True)
        if isinstance(rule, Policy):
            params = analysis.params.model_copy(update={"ship_cost": rule.bar, "guardrails": rule.guardrails})
            (tmp_path / "run/params.yml").write_text(params.model_dump_json())
        scorer = replace(analysis.scorer, terms=replace(analysis.scorer.terms, rule=rule), **changes)
        (tmp_path / "run/models.json").write_bytes(form.dump(scorer))
        return tmp_path / "run"

    return make


def results(variants, **columns):
    """Each `experiment/variant`'s effects on `METRICS`, in their own directions, with errors of 0.3."""
    rows = pd.DataFrame(
        {"experiment": name.split("/")[0], "variant": name.split("/")[1], "metric": metric, "effect": effect}
        for name, effects in variants.items()
        for metric, effect in zip(METRICS, effects, strict=True)
        if effect is not None
    )
    return rows.assign(se=0.3, **columns)


def verdicts(run, data):
    found = score(run, data)[[*KEY, "decision", "reason"]].drop_duplicates()
    assert not found.duplicated(KEY).any()
    return {f"{experiment}/{variant}": (decision, reason) for experiment, variant, decision, reason in found.to_numpy()}


@pytest.mark.parametrize("own_table", [False, True])
def test_a_runs_own_data_gets_the_posteriors_in_its_files_and_its_rules_launches(own_table):
    arms, analysis, run = shop()
    scored = score(run, run / "experiments.csv" if own_table else arms)
    stored = pd.read_csv(run / "experiments.csv").sort_values([*KEY, "metric"], ignore_index=True)
    assert stored["effect"].isna().any()
    np.testing.assert_allclose(scored[POSTERIOR], stored[POSTERIOR], atol=1e-6)
    each = scored.drop_duplicates(KEY).set_index(KEY)
    for file, column in ("proxy.csv", "goal_posterior_mean"), ("impact.csv", "posterior_mean"):
        table = pd.read_csv(run / file).set_index(KEY)
        np.testing.assert_allclose(each.loc[table.index, "goal_posterior_mean"], table[column], atol=1e-6)
    rule, comparisons = analysis.release.rule, analysis.comparisons
    ships = comparisons.about.loc[rule.ships(comparisons, rule.posterior(analysis.model, comparisons)), KEY]
    assert set(each.index[each["decision"] == "ship"]) == set(map(tuple, ships.to_numpy()))
    assert ships["experiment"].is_unique


def test_a_likely_change_is_rounded_by_its_uncertainty(run_with):
    rows = results({f"{size}/a": [size, 0, 0, 0] for size in np.linspace(-0.5, 0.5, 21)})
    scored = score(run_with(), rows).query("metric == 'ltv_90d'")
    printed = scored["reason"].str.extract(r"likely change in lifetime value is (\S+)%")[0].astype(float)
    width = scored["upper"] - scored["lower"]
    assert (width > 0.2).all()
    assert printed.equals(printed.round(2))
    assert ((printed - scored["posterior_mean"]).abs() < width / 20).all()


def test_each_decision_names_its_cause(run_with):
    new = {"a/good": GOOD, "a/less": [1, 1, 0.5, 0], "b/pushy": PUSHY, "c/bad": BAD, "d/early": [None, 2, 2, 0]}
    found = verdicts(run_with(), results(new))
    assert [decision for decision, _ in found.values()] == ["ship", *["do_not_ship"] * 3, "ship"]
    assert "change in lifetime value is +" in found["a/good"][1]
    assert "Variant good is the better choice" in found["a/less"][1]
    assert "guardrail on refunds (+18%, z = 60.0): that harm is significant" in found["b/pushy"][1]
    assert found["c/bad"][1].startswith("It clearly harms lifetime value.")
    assert found["c/bad"][1].endswith("; the chance of a gain is under 1%, and of harm over 99%.")
    assert "judged from the other metrics" in found["d/early"][1]


def test_a_guardrail_with_no_result_is_not_met(run_with):
    new = results({"a/x": [3, 3, 1, None]})
    ((decision, reason),) = verdicts(run_with(replace(MODELS_RULE, guardrails={"refund_rate": 0.0})), new).values()
    assert decision == "do_not_ship"
    assert "refunds (not measured)" in reason
    ((decision, reason),) = verdicts(run_with(replace(MODELS_RULE, guardrails={"refund_rate": 90.0})), new).values()
    assert decision == "cannot_tell"
    assert "guardrail on refunds cannot be checked" in reason


def test_the_cost_of_shipping_is_the_bar(run_with):
    found = verdicts(run_with(replace(MODELS_RULE, bar=1.5)), results({"a/big": GOOD, "b/small": [1, 1, 0.5, 0]}))
    assert found["a/big"][0] == "ship"
    assert found["b/small"][0] == "do_not_ship"
    assert "does not cover the cost of shipping, 1.5%" in found["b/small"][1]


def test_todays_rule_decides_where_it_is_kept(run_with):
    run = run_with(replace(MODELS_RULE, threshold=Threshold("conversion", 1.96, ["d7_retention"])))
    new = {"a/x": GOOD, "a/y": [5, 2, 2, 0], "b/x": [3, 0.3, 2, 0], "c/x": [1, 3, -1, 0], "d/x": [3, None, 1, 0]}
    found = verdicts(run, results(new | {"e/x": PUSHY}))
    assert [each[0] for each in found.values()] == ["ship", *["do_not_ship"] * 3, "cannot_tell", "do_not_ship"]
    causes = ["is 10.00, above 1.96", "picks variant x", "is 1.00, not above", "harms d7_retention", "needs a result"]
    for (_, reason), cause in zip(found.values(), [*causes, "guardrail on refunds"], strict=True):
        assert cause in reason


def test_an_idea_is_pooled_and_ships_once(run_with):
    run, new = run_with(), {"first/x": [1, 1, 0.5, 0], "again/x": [1.1, 1.1, 0.5, 0]}
    found = verdicts(run, results(new, idea="one"))
    assert sorted(decision for decision, _ in found.values()) == ["do_not_ship", "ship"]
    assert any("The same idea ships once" in reason for _, reason in found.values())
    pooled, apart = (score(run, results(new, idea=idea)).query("metric == 'ltv_90d'") for idea in ("one", ""))
    assert (pooled.eval("upper - lower") < apart.eval("upper - lower")).all()


@pytest.mark.parametrize(("columns", "why"), [({"aa": True}, "A/A tests"), ({"valid_prob": 0.1}, "invalid")])
def test_what_is_left_out_is_undecided(columns, why):
    scored = score(shop()[2], results({"a/x": GOOD}, **columns))
    assert set(scored["decision"]) == {"cannot_tell"}
    assert scored["reason"].str.contains(why).all()
    assert scored["posterior_mean"].isna().all()


def test_a_worksheets_answers_hold_for_the_same_experiments(run_with):
    answers = pd.DataFrame({"experiment": ["a"], "variant": "x", "valid_prob": 0.0, "idea": ""})
    found = verdicts(run_with(answers=answers), results({"a/x": GOOD, "b/x": GOOD}))
    assert [decision for decision, _ in found.values()] == ["cannot_tell", "ship"]


def test_a_new_metric_is_unscored_and_a_respelt_one_is_the_runs_own(run_with):
    run, new = run_with(), results({"a/x": GOOD, "b/x": [None, None, 1, None]})
    with pytest.warns(UserWarning, match="'d28_retention' is not scored"):
        scored = score(run, new.replace({"d7_retention": "d28_retention"}))
    assert set(scored.loc[scored["excluded_by"] == "not_scored", "metric"]) == {"d28_retention"}
    assert scored.groupby("experiment")["decision"].first().tolist() == ["ship", "cannot_tell"]
    pd.testing.assert_frame_equal(score(run, new.replace({"refund_rate": "Refund rate"})), score(run, new))
    with pytest.raises(InputError, match="The run knows the metrics"):
        score(run, new.drop_duplicates("experiment").assign(metric="other"))


def test_what_the_report_withholds_is_withheld(rng):
    rows = pd.DataFrame({"experiment": range(200), "metric": "sales", "effect": 2 + rng.exponential(1, 200), "se": 1})
    analysis = analyse(rows, effects_are="pooled_percent")
    assert isinstance(analysis.release, Withheld)
    scored = score(store(analysis), rows.head(3))
    assert set(scored["reason"]) == {str(analysis.release)}
    assert set(scored["decision"]) == {"cannot_tell"}
    assert scored.filter(regex="posterior|positive|release_|lower|upper").isna().all(axis=None)


def test_with_no_goal_there_are_posteriors_and_no_decision(run_with):
    scored = score(run_with(Withheld("No goal.", "Name one.")), results({"a/x": [None, 2, 2, 0]}))
    assert scored["posterior_mean"].notna().all()
    assert SHOP["goal"] not in set(scored["metric"])
    assert set(scored["reason"]) == {"No goal. Name one."}
    assert scored["release_posterior_mean"].isna().all()


def test_the_command_prints_csv_or_a_line_for_each_variant(run_with, tmp_path, capsys, monkeypatch):
    model = shop()[1].model
    unsettled = replace(model.blocks[0], convergence=replace(model.blocks[0].convergence, converged=False))
    results({"a/good": GOOD, "b/\x1b[2Jpushy": PUSHY}).to_csv(tmp_path / "new.csv", index=False)
    command = ["score", str(run_with(model=replace(model, blocks=[unsettled]))), str(tmp_path / "new.csv")]
    assert main(command) == 0
    out, err = capsys.readouterr()
    assert pd.read_csv(io.StringIO(out))["decision"].tolist() == ["ship"] * 4 + ["do_not_ship"] * 4
    assert err.startswith("abtails: The model's sampler did not converge")
    monkeypatch.setattr("sys.stdout.isatty", lambda: True)
    main(command)
    out = capsys.readouterr().out
    assert out.startswith("SHIP         a, good: The main result is lifetime value")
    assert out.endswith("2 variants: 1 to ship, 1 not to ship, 0 undecided.\n")
    assert "\x1b" not in out


@pytest.mark.parametrize(
    "damage",
    [
        lambda stored: stored.pop("model"),
        lambda stored: stored["model"]["blocks"][0]["root"].pop(),
        lambda stored: stored["model"]["blocks"].clear(),
        lambda stored: stored["terms"]["rule"].update(goal="other"),
        lambda stored: stored["past"].update(about="AAAA"),
        lambda stored: stored["past"]["se"].pop(),
        lambda stored: stored.update(answers=stored["answers"][:200]),
    ],
)
def test_a_damaged_model_is_named(run_with, damage):
    run = run_with()
    stored = json.loads((run / "models.json").read_bytes())
    damage(stored)
    (run / "models.json").write_text(json.dumps(stored))
    with pytest.raises(InputError, match=r"models\.json' is damaged"):
        score(run, results({"a/x": GOOD}))


def test_a_reason_names_clear_harm_to_another_metric(run_with):
    found = verdicts(run_with(), results({"a/doubtful": [0, 1, -1, 0], "b/sure": [1.2, 2, -1, 0]}))
    assert [decision for decision, _ in found.values()] == ["do_not_ship", "ship"]
    assert "harms d7_retention (-1%, z = -3.3), so it would need a chance of 80%" in found["a/doubtful"][1]
    assert "It clearly harms d7_retention (-1%, z = -3.3)." in found["b/sure"][1]


def test_the_names_of_siblings_change_nothing():
    effects = [1, 1, 0.5, 0], [0.9, 1.2, 0.4, 0], BAD
    first, second = (
        score(shop()[2], results({f"e/{name}": each for name, each in zip(names, effects, strict=True)}))
        for names in ("abc", "cba")
    )
    assert sorted(first["posterior_mean"]) == pytest.approx(sorted(second["posterior_mean"]))


def test_score_repeats_the_doubts_of_the_check_of_fit(rng):
    analysis = analyse(pd.DataFrame({"experiment": range(200), "effect": rng.normal(size=200), "se": 1.0}))
    assert analysis.fit_check.verdict == "no_signal"
    with pytest.warns(RuntimeWarning, match="no signal in the goal"):
        score(store(analysis), pd.DataFrame({"experiment": ["new"], "effect": 2.0, "se": 1.0}))
