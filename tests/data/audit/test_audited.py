import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from abtails import form
from abtails.errors import InputError
from tests.data.audit.support import audited
from validation.worlds.exports import fat_tails

FLUKES = {"audited": True, "fluke_share": 0.05, "flukes": {"scale": 1, "alpha": 5}}


def test_parts_are_the_same_through_a_shared_folder(tmp_path):
    alone, first, second = (audited(None, folder, simulate=FLUKES) for folder in (None, tmp_path, tmp_path))
    for name in "history", "audit", "worksheet", "lasso":
        getattr(first, name)
        assert second.computed(name)
    pd.testing.assert_frame_equal(alone.history.table, second.history.table)
    pd.testing.assert_frame_equal(alone.audit.rows, second.audit.rows)
    assert form.dump(alone.audit.checks) == form.dump(second.audit.checks)
    assert alone.lasso.terms == second.lasso.terms
    assert alone.review == second.review


def test_the_roles_of_metrics(rng):
    rows = fat_tails(10)(rng)
    alone = audited(rows)
    assert (alone.goal, alone.simulated, alone.recipe, alone.truth) == ("metric", False, None, None)
    three = pd.concat(rows.assign(metric=name) for name in "abc")
    assert audited(three).goal is None
    assert audited(three, goal="c", proxy="b").metrics == ["c", "b", "a"]
    assert (audited().metrics, audited().proxies) == (["revenue", "conversion"], ["conversion"])


def test_the_truth_is_signed_like_the_effects_and_has_goals_that_are_not_in_yet():
    plain, turned = audited(), audited(lower_is_better=["conversion"])
    assert turned.truth.to_numpy() == pytest.approx((plain.truth * [-1, 1]).to_numpy())
    table = turned.history.table
    assert turned.truth["revenue"].count() == 800 > (table["metric"] == "revenue").sum()
    assert np.std((table["effect"] - table["true_effect"]) / table["se"]) == pytest.approx(1, abs=0.06)


def test_flukes_that_outrun_the_audit_are_an_obstacle():
    analysis = audited(simulate=FLUKES | {"fluke_share": 0.3, "flukes": {"scale": 5, "alpha": 5}})
    assert "outrun" in analysis.audit.obstacles["revenue"].reason
    assert analysis.review.verdict == "begun"


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"guardrails": {"conversoin": 1}}, "`guardrails` names 'conversoin'.*'conversion'"),
        ({"guardrails": {"conversion": -1}}, "guardrails.*greater than or equal to 0"),
        ({"guardrails": {"revenue": 1}, "goal": "revenue"}, "`guardrails` names the goal"),
        ({"guardrails": {"revenue": 1}}, "`guardrails` names the goal"),
        ({"noise_correlation": "nestd"}, "'nestd' is not a number.*`nested`"),
        ({"simulate": {"company": True, "variants": 2}}, "`variants` does not apply to the company"),
        ({"filters": {"since": "2100-01-01"}}, "No row is left"),
    ],
)
def test_bad_parameters_are_named(params, message):
    with pytest.raises(InputError, match=message):
        _ = audited(**params).audit


@pytest.mark.parametrize(
    ("value", "file", "setting"), [("my/noise.CSV", "my/noise.CSV", None), ("nested", None, "nested"), (0.3, None, 0.3)]
)
def test_a_noise_correlation_may_be_a_file(value, file, setting):
    params = audited(noise_correlation=value).params
    assert (params.noise_file, params.noise_for("conversion")) == (file, setting)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(seed=st.integers(0, 10**6), size=st.integers(3, 200), unit=st.sampled_from([1e-8, 1e8]))
def test_no_finding_depends_on_units_or_on_the_order_of_ragged_rows(seed, size, unit):
    rng = np.random.default_rng(seed)
    rows = fat_tails(size)(rng).assign(
        experiment=rng.integers(size, size=size),
        variant=rng.choice(["x", "y"], size),
        metric=rng.choice(["a", "b", "c"], size),
    )
    rows = rows.drop_duplicates(["experiment", "variant", "metric"])
    about = {"days": [np.nan, 7, 14], "idea": ["", "", "i", "j"], "aa": [False] * 4 + [True]}
    rows = rows.assign(**{name: rng.choice(values, size)[rows["experiment"]] for name, values in about.items()})
    rows.loc[rows["experiment"] == rows["experiment"].iloc[0], "aa"] = False
    other = rows.assign(effect=rows["effect"] * unit, se=rows["se"] * unit).sample(frac=1, random_state=rng)
    first, second = audited(rows).audit, audited(other).audit
    assert (first.obstacles, first.reruns, first.aa.verdict) == (second.obstacles, second.reruns, second.aa.verdict)
    assert (first.stopping.verdict, first.stopping.metric) == (second.stopping.verdict, second.stopping.metric)
