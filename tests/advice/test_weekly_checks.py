"""`score` measures a weekly file against the history, and remembers an idea's earlier runs."""

import shutil
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml
from scipy.special import ndtri

from abtails import InputError, analyse, score
from abtails.arrays import KEY
from abtails.cli import main
from tests.advice.weekly import shop, store
from validation.worlds import company

CASES = Path(__file__).parent / "cases"
HISTORY = pd.read_csv(CASES / "weekly_history.csv")
SETTINGS = {
    key: value for key, value in yaml.safe_load((CASES / "weekly_history.yml").read_text()).items() if key != "data"
}
GOOD = {"revenue": 4.0, "orders": 4.0, "refunds": -1.0}


def results(experiment, effects, se=0.5, users=(100_000, 100_000), **columns):
    rows = pd.DataFrame({"experiment": experiment, "metric": list(effects), "effect": list(effects.values()), "se": se})
    return rows.assign(control_n=users[0], treatment_n=users[1], **columns)


FIRST_RUN = results("first", {"revenue": -4.0, "orders": 3.0, "refunds": 0.0}, idea="Banner", shipped="no")


@cache
def run():
    """The cases' history, with one more test that names its idea."""
    history = HISTORY.assign(se=(HISTORY["effect"] / ndtri(HISTORY["p_value"] / 2)).abs()).drop(columns="p_value")
    return store(analyse(pd.concat([history, FIRST_RUN]), **SETTINGS))


def verdict(data, experiment=None, where=None):
    scored = score(where or run(), data)
    scored = scored[scored["experiment"] == (experiment or scored["experiment"].iloc[0])]
    (found,) = scored[["decision", "reason"]].drop_duplicates().to_numpy().tolist()
    return found


def test_a_good_test_ships():
    assert verdict(results("a", GOOD))[0] == "ship"


def test_one_test_with_a_broken_split_is_left_out():
    scored = score(run(), CASES / "weekly_bad_split.csv")
    assert set(scored["decision"]) == {"cannot_tell"}
    assert set(scored["excluded_by"]) == {"split_mismatch"}


def test_a_guardrail_with_no_error_is_named():
    decision, reason = verdict(CASES / "weekly_guardrail_no_error.csv")
    assert decision == "cannot_tell"
    assert "guardrail refunds cannot be used" in reason


@pytest.mark.parametrize("metric", ["revenue", "orders"])
def test_nothing_ships_past_an_unusable_result(metric):
    new = results("a", GOOD | {metric: -9.0})
    decision, reason = verdict(new.assign(se=new["se"].mask(new["metric"] == metric)))
    assert (decision, f"row on {metric} cannot be used" in reason) == ("cannot_tell", True)


def test_a_blank_goal_is_only_not_in_yet():
    assert verdict(results("a", GOOD | {"revenue": np.nan}))[0] == "ship"


def test_a_renamed_guardrail_is_not_met():
    with pytest.warns(UserWarning, match="'money back' is not scored"):
        decision, reason = verdict(results("a", GOOD).replace({"refunds": "money back"}))
    assert decision != "ship"
    assert "refunds" in reason


def test_fractions_are_refused_where_the_history_has_percents():
    with pytest.raises(InputError, match=r"times smaller than those in the history.*percents and fractions"):
        score(run(), CASES / "weekly_fractions.csv")


def test_one_test_in_fractions_among_others_is_left_out():
    fractions = results("odd", {metric: effect / 100 for metric, effect in GOOD.items()}, se=0.005)
    new = pd.concat([results("a", GOOD), results("b", GOOD), fractions])
    assert verdict(new, "a")[0] == "ship"
    assert verdict(new, "odd") == [
        "cannot_tell",
        "Left out: An error far from the usual one for its metric, perhaps in other units.",
    ]


def test_a_switchback_whose_counts_are_of_periods_is_scored():
    assert set(score(run(), results("a", GOOD, users=(84, 84)))["excluded_by"]) == {""}


def test_a_result_far_beyond_the_history_ships_only_once_it_is_confirmed():
    huge = results("a", GOOD | {"revenue": 10_000.0})
    decision, reason = verdict(huge)
    assert (decision, "far beyond any in the history" in reason) == ("cannot_tell", True)
    assert "far beyond" not in verdict(huge.assign(valid_prob=1.0))[1]


def test_a_guardrail_that_the_run_has_no_model_of_is_checked_on_its_own_result():
    history = HISTORY.assign(p_value=HISTORY["p_value"].mask(HISTORY["metric"] == "refunds"))
    unmodelled = store(analyse(history, **SETTINGS))
    assert verdict(results("a", GOOD), where=unmodelled)[0] == "ship"
    assert verdict(results("a", GOOD | {"refunds": 8.0}), where=unmodelled)[0] == "do_not_ship"


def test_a_rerun_is_judged_by_its_first_runs_goal():
    rerun = results("again", {"orders": 3.0, "refunds": 0.0}, idea="banner")
    assert verdict(rerun.assign(idea="another"))[0] == "ship"
    in_the_history = verdict(rerun)
    in_the_file = verdict(
        pd.concat([FIRST_RUN.assign(experiment="other", idea="new"), rerun.assign(idea="new")]), "again"
    )
    assert in_the_history == in_the_file
    assert in_the_history[0] == "do_not_ship"
    assert "with the other runs of its idea" in in_the_history[1]


def test_a_run_that_is_in_both_the_file_and_the_history_counts_once():
    rerun = results("again", {"orders": 3.0, "refunds": 0.0}, idea="Banner")
    twice = score(run(), pd.concat([FIRST_RUN, rerun])).query("experiment == 'again'").reset_index(drop=True)
    pd.testing.assert_frame_equal(twice, score(run(), rerun))
    alone, renamed = (score(run(), each) for each in (FIRST_RUN, FIRST_RUN.assign(experiment="other", idea="")))
    np.testing.assert_allclose(alone[["lower", "upper"]], renamed[["lower", "upper"]])


@pytest.mark.slow
def test_a_variants_decision_is_the_same_alone_and_among_a_thousand_unrelated_rows(rng):
    arms = company.simulate(company.SHOP, 1, 120)[0].drop(columns="shipped")
    arms = arms[arms["metric"].isin(shop()[1].metrics)].assign(experiment=lambda rows: "new " + rows["experiment"])
    names = list(arms["experiment"].unique())
    # Most of the file has a broken split, and some of it a stray date or an area in capitals.
    broken = arms["experiment"].isin(rng.choice(names, 70, replace=False)) & (arms["variant"] == "control")
    arms["n"] = arms["n"].mask(broken, (arms["n"] * 0.93).round())
    arms["date"] = arms["date"].mask(arms["experiment"].isin(names[::9]), "1970-01-01")
    arms["area"] = arms["area"].mask(arms["experiment"].isin(names[::2]), arms["area"].str.upper())
    together = score(shop()[2], arms)
    assert len(arms) > 1000
    assert set(together["decision"]) == {"ship", "do_not_ship", "cannot_tell"}
    for name in together.groupby("decision")["experiment"].unique().map(lambda each: list(each[:4])).sum():
        among = together[together["experiment"] == name].reset_index(drop=True)
        pd.testing.assert_frame_equal(
            score(shop()[2], arms[arms["experiment"] == name]), among, check_dtype=False, atol=1e-9
        )


def test_an_area_in_another_letter_case_is_the_same_area():
    arms, _, stored = shop()
    new = arms[arms["area"] == "Pricing"]
    known, shouted, unknown = (score(stored, new.assign(area=area)) for area in ("Pricing", "PRICING", "Elsewhere"))
    pd.testing.assert_frame_equal(shouted, known)
    assert not np.allclose(unknown["posterior_mean"], known["posterior_mean"])


def test_a_weekly_split_is_judged_by_the_historys_design(rng):
    treated = rng.binomial(200_000, 0.1, 90).repeat(3)
    uneven = store(analyse(HISTORY.assign(control_n=200_000 - treated, treatment_n=treated), **SETTINGS))
    for users, reason in ((180_000, 20_000), ""), ((180_000, 18_600), "split_mismatch"):
        assert set(score(uneven, results("a", GOOD, users=users))["excluded_by"]) == {reason}


@pytest.fixture
def moved(tmp_path):
    return shutil.copytree(run(), tmp_path / "moved")


def test_a_parameter_file_that_is_cut_short_is_refused(moved, capsys):
    lines = (moved / "params.yml").read_text().splitlines(keepends=True)
    for kept in range(0, lines.index("published:\n") + 1, 3):
        (moved / "params.yml").write_text("".join(lines[:kept]))
        with pytest.raises(InputError, match="cut short"):
            score(moved, results("a", GOOD))
    assert main(["report", str(moved / "params.yml")]) == 2
    assert "cut short" in capsys.readouterr().err


@pytest.mark.parametrize(
    "change",
    [
        {"lower_is_better": []},
        {"lower_is_better": ["refunds", "orders"]},
        {"goal": None},
        {"guardrails": {}},
        {"ship_cost": 1},
    ],
    ids=str,
)
def test_a_parameter_file_that_contradicts_the_model_is_refused(moved, change):
    values = yaml.safe_load((moved / "params.yml").read_text()) | {"data": "history.csv"}
    (moved / "params.yml").write_text(yaml.safe_dump(values | change))
    with pytest.raises(InputError, match=f"`{next(iter(change))}` in .* contradicts"):
        score(moved, results("a", GOOD))


def test_a_moved_run_with_another_data_path_still_works(moved):
    values = yaml.safe_load((moved / "params.yml").read_text())
    (moved / "params.yml").write_text(yaml.safe_dump(values | {"data": "elsewhere/gone.csv"}))
    pd.testing.assert_frame_equal(score(moved, results("a", GOOD)), score(run(), results("a", GOOD)))


def test_a_history_with_no_finished_test_is_stored_and_decides_nothing(rng):
    rows = pd.DataFrame({"experiment": range(60), "metric": "sales", "effect": rng.normal(0, 2, 60), "se": 1.0})
    stored = store(analyse(rows.assign(status="running")))
    scored = score(stored, rows.head(1).assign(experiment="new", effect=4.0))
    assert scored["decision"].tolist() == ["cannot_tell"]
    assert "has finished" in scored["reason"].item()


def test_a_running_test_gets_no_final_decision():
    new = pd.concat([results("a", GOOD, status="Running"), results("b", GOOD, status="stopped")])
    assert score(run(), new).drop_duplicates(KEY)["decision"].tolist() == ["keep_running", "ship"]


def test_an_earlier_run_does_not_vouch_for_a_reruns_guardrail():
    new = pd.concat([results("a", GOOD, idea="one"), results("b", {"revenue": 4.0, "orders": 4.0}, idea="one")])
    decision, reason = verdict(new, "b")
    assert (decision, "guardrail on refunds cannot be checked" in reason) == ("cannot_tell", True)


def test_an_unconfirmed_outlier_lends_nothing_to_its_rerun():
    rerun = results("b", {"orders": -1.0, "refunds": 0.0}, idea="one")
    assert verdict(pd.concat([results("a", GOOD | {"revenue": 900.0}, idea="one"), rerun]), "b") == verdict(rerun)


@pytest.mark.parametrize("idea", ["Banner", "BAN_NER"])
def test_runs_that_flatly_disagree_do_not_ship(idea):
    decision, reason = verdict(results("again", GOOD, idea=idea))
    assert (decision, "flatly disagree on revenue" in reason) == ("cannot_tell", True)


@pytest.mark.parametrize("idea", ["-", "n/a", "TBD"])
def test_a_placeholder_is_no_idea(idea):
    new = pd.concat([results("a", GOOD, idea=idea), results("b", GOOD, idea=idea)])
    assert set(score(run(), new)["decision"]) == {"ship"}


@pytest.mark.parametrize("effect", [-100.0, -np.inf])
def test_a_goal_that_cannot_be_converted_is_not_taken_for_absent(effect):
    assert verdict(results("a", GOOD | {"revenue": effect}))[0] == "cannot_tell"


def test_one_odd_error_stops_one_variant_and_not_the_command():
    assert verdict(results("a", GOOD, se=[0.5, 0.5, 80.0]))[0] == "cannot_tell"


def test_a_history_of_a_few_tests_is_a_yardstick_too():
    with pytest.raises(InputError, match="the units differ"):
        score(store(analyse(HISTORY.head(12), **SETTINGS)), CASES / "weekly_fractions.csv")


@pytest.mark.parametrize(("treated", "reason"), [(25_000, ""), (60_000, "split_mismatch")])
def test_a_wide_split_must_be_round_where_the_historys_are(treated, reason):
    assert set(score(run(), results("a", GOOD, users=(100_000, treated)))["excluded_by"]) == {reason}


@pytest.mark.parametrize(
    ("header", "word", "decision"),
    [
        ("status", "running, interim", "keep_running"),
        ("status", "Not finished", "keep_running"),
        ("state", "running", "keep_running"),
        ("experiment_status", "incomplete", "keep_running"),
        ("status", "stopped running", "ship"),
        ("state", "Texas", "ship"),
    ],
)
def test_other_words_for_a_running_test(header, word, decision):
    assert verdict(results("a", GOOD, **{header: word}))[0] == decision
