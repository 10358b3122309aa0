import numpy as np
import pandas as pd
import pytest

from abtails.data.audit.validity import choose, extended, fit_lasso, weigh
from abtails.parameters.data import AuditPlan

PLAN = AuditPlan(key_metrics=["goal", "other"], largest=40, top_share=0.02, random=50, weights="random")


@pytest.fixture
def rows():
    """1,000 comparisons, whose effects fall with their number on the goal and rise with it on the other metric."""
    goal = pd.DataFrame({"experiment": range(1000), "metric": "goal", "effect": np.arange(1000.0, 0, -1)})
    both = pd.concat([goal, goal.assign(metric="other", effect=-goal["experiment"])], ignore_index=True)
    return both.assign(variant="", se=1.0, valid_prob=np.nan, idea="", outlier=False)


def audited(rows, rng, is_valid):
    listed = rows["experiment"].isin(choose(rows, PLAN, rng)["experiment"])
    return rows.assign(valid_prob=is_valid.astype(float).where(listed))


def test_the_worksheet_has_the_extremes_and_a_random_sample(rows, rng):
    chosen = choose(rows, PLAN, rng).groupby("selected_as")["experiment"].agg(list)
    assert chosen["largest"] == list(range(40))
    assert chosen["top share"] == list(range(999, 979, -1))
    assert 40 <= len(chosen["random"]) <= 50


def test_unaudited_rows_take_the_validity_of_the_random_ones_not_of_the_extremes(rows, rng):
    rows = audited(rows, rng, (rows["experiment"] >= 10) & (rows["experiment"] % 5 > 0))
    weighted = weigh(rows, PLAN, rng=None)[0]
    seen = rows["valid_prob"].notna()
    assert weighted.loc[seen, "weight"].equals(rows.loc[seen, "valid_prob"])
    assert weighted.loc[~seen, "weight"].unique() == pytest.approx(
        [rows.query("40 <= experiment < 980")["valid_prob"].mean()]
    )


def test_the_appendixs_recipe_takes_the_lassos_prediction(rows, rng):
    rows = audited(rows, rng, rows["experiment"] >= 300)
    weighted, audits = weigh(rows, PLAN._replace(weights="appendix"), rng)
    unseen = weighted[weighted["valid_prob"].isna() & (weighted["metric"] == "goal")]
    assert unseen["weight"].to_numpy() == pytest.approx(audits["goal"].lasso.predict(unseen["effect"].to_numpy()))
    assert unseen["weight"].iloc[0] < 0.3 < 0.7 < unseen["weight"].iloc[-1]


def test_variations_of_one_idea_share_their_weight(rows):
    rows.loc[rows["experiment"] < 4, ["valid_prob", "idea"]] = 0.8, "new ranker"
    assert list(weigh(rows, PLAN, rng=None)[0]["weight"][:5]) == [0.2, 0.2, 0.2, 0.2, 1.0]


@pytest.mark.parametrize(("flukes", "outrun", "largest"), [(5, False, 40), (70, True, 80)])
def test_flukes_that_outrun_the_audit_extend_it(rows, rng, flukes, outrun, largest):
    audits = weigh(audited(rows, rng, rows["experiment"] >= flukes), PLAN, rng=None)[1]
    assert audits["goal"].outrun == outrun
    assert largest <= extended(PLAN, audits).largest < 1.2 * largest


def test_flukes_outrun_an_audit_that_skipped_the_random_rows(rows):
    rows.loc[rows["experiment"] < 40, "valid_prob"] = 0.0
    assert weigh(rows, PLAN, rng=None)[1]["goal"].outrun


def test_rows_picked_by_hand_do_not_stand_for_the_rest(rows):
    rows["selected_as"] = np.where(rows["experiment"].between(500, 529), "random", "")
    rows["valid_prob"] = np.select(
        [rows["selected_as"] == "random", rows["experiment"].between(600, 629)], [1, 0], np.nan
    )
    assert weigh(rows, PLAN, rng=None)[1]["goal"].random_validity == 1


def test_the_lasso_keeps_a_real_link_and_drops_a_false_one(rng):
    effect = rng.uniform(-1, 1, 300)
    assert "absolute effect" in fit_lasso(effect, 1 - np.abs(effect) + 0.05 * rng.standard_normal(300), rng).terms
    assert fit_lasso(effect, rng.random(300), rng).terms == []
