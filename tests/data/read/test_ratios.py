import numpy as np
import pandas as pd
import pytest
import yaml

from abtails.data.init.starter import starter
from abtails.data.read.sheet import UndecidedError
from abtails.parameters.columns import RATIO
from abtails.parameters.data import DataParameters
from tests.support import screened


def users(rng, n):
    """Each user's spending and orders. Some users always spend more, so that their orders are not independent."""
    orders = rng.poisson(0.8, n)
    return orders * rng.lognormal(3, 0.5, n), orders


def sums(x, y):
    return {"n": x.size} | dict(zip(RATIO, (x.sum(), x @ x, y.sum(), y @ y, x @ y), strict=True))


def table(frame, **parameters):
    return screened(DataParameters(**parameters), frame).table


@pytest.fixture
def arms(rng):
    return pd.DataFrame([{"experiment": "a", "variant": name} | sums(*users(rng, 500)) for name in ("control", "B")])


def test_aa_tests_of_a_ratio_scatter_as_their_errors_say(rng):
    tests = 1000
    rows = [{"experiment": i // 2, "variant": "AB"[i % 2]} | sums(*users(rng, 400)) for i in range(2 * tests)]
    found = table(pd.DataFrame(rows))
    assert (found["effect"] / found["se"]).std() == pytest.approx(1, abs=4 / np.sqrt(2 * tests))


def test_parts_give_what_their_users_give_together(rng):
    people = {(arm, part): users(rng, n) for arm in ("control", "B") for part, n in (("US", 300), ("DE", 200))}
    people = {key: (x * (1 + (key[1] == "US")), y * (1 + 2 * (key[1] == "DE"))) for key, (x, y) in people.items()}
    parts = [{"variant": arm, "country": part} | sums(*each) for (arm, part), each in people.items()]
    whole = [{"variant": arm} | sums(*np.hstack([people[arm, "US"], people[arm, "DE"]])) for arm in ("control", "B")]
    found = table(pd.DataFrame(parts).assign(experiment="a"), columns={"part": "country"})
    pd.testing.assert_frame_equal(found, table(pd.DataFrame(whole).assign(experiment="a")))


def test_every_shape_and_posthogs_names_agree(arms, tmp_path):
    right = table(arms)[["effect", "se"]].to_numpy()
    control, treatment = (arms.loc[i, ["n", *RATIO]] for i in (0, 1))
    pair = {"experiment": "a", **control.add_prefix("control_"), **treatment.add_prefix("treatment_")}
    names = {"variant": "key", "n": "number_of_samples", "sum_product": "numerator_denominator_sum_product"}
    wide = arms.rename(columns={name: f"aov_{name}" for name in RATIO})
    for frame in (pd.DataFrame([pair]), arms.rename(columns=names)[::-1], wide):
        frame.to_csv(tmp_path / "data.csv", index=False)
        found = table(tmp_path / "data.csv", **yaml.safe_load(starter(tmp_path / "data.csv")[1]))
        np.testing.assert_allclose(found[["effect", "se"]], right)


@pytest.mark.parametrize("nothing", [np.nan, 0])
def test_only_some_metrics_are_ratios(arms, nothing):
    plain = arms.assign(metric="spend", **dict.fromkeys(RATIO[2:], nothing))
    found = table(pd.concat([arms.assign(metric="order value"), plain]))
    right = [arms["sum"][0] / arms["denominator_sum"][0], arms["sum"][0] / 500]
    assert found["control_mean"].tolist() == pytest.approx(right)
    assert found["excluded_by"].tolist() == ["", ""]


@pytest.mark.parametrize(("field", "reason"), [("denominator_sum", "missing_effect"), ("sum_product", "missing_se")])
def test_an_arm_that_lacks_a_sum_is_left_out(arms, field, reason):
    arms[field] = arms[field].mask(arms["variant"] == "B")
    assert table(arms)["excluded_by"].tolist() == [reason]


@pytest.mark.parametrize("name", ["denominator_sum", "Orders (denominator)"])
def test_a_denominator_is_never_passed_over(arms, name):
    frame = arms.drop(columns="sum_product").rename(columns={"denominator_sum": name})
    with pytest.raises(UndecidedError, match=r"`sum_product`.*denominator_sum: null"):
        table(frame)
    per_user = table(frame, columns={"denominator_sum": None})["control_mean"]
    assert per_user.tolist() == pytest.approx([arms["sum"][0] / 500])


def test_a_sum_of_products_gives_away_a_denominator_of_any_name(arms):
    with pytest.raises(UndecidedError, match="'sum_product' seems to belong to a ratio"):
        table(arms.rename(columns={"denominator_sum": "orders", "denominator_sum_squares": "orders_squared"}))


def test_a_denominator_that_counts_the_users_is_no_ratios(load):
    text = "experiment,variant,n,successes,denominator\na,A,100,10,100\na,B,100,30,100\n"
    assert load(text).table["effect"].tolist() == pytest.approx([100])
