"""Intervals from sequential tests, which are wider than their standard errors imply."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from abtails.data.read.sheet import UndecidedError
from abtails.errors import InputError
from abtails.parameters.data import DataParameters
from tests.support import screened


def fixed(rng, count=100):
    se = rng.uniform(0.7, 1.2, count)
    effect = rng.normal(rng.normal(0, 1.8, count), se)
    half = stats.norm.isf(0.025) * se
    columns = {"effect": effect, "ci_lower": effect - half, "ci_upper": effect + half, "true_error": se}
    names = [f"{i:03}" for i in range(count)]
    return pd.DataFrame({"experiment": names, **columns, "p_value": 2 * stats.norm.sf(np.abs(effect) / se)})


def always_valid(frame, information=320):
    """The same results under a normal mixture."""
    effect, se, spread = frame["effect"], frame["true_error"], np.sqrt(information + 1)
    half = se * np.sqrt(2 * (1 + 1 / information) * np.log(spread / 0.05))
    p = np.minimum(1, spread * np.exp(-((effect / se) ** 2) / (2 + 2 / information)))
    return frame.assign(ci_lower=effect - half, ci_upper=effect + half, p_value=p)


@pytest.mark.parametrize("level", [0.8, 0.95, 0.999])
@pytest.mark.parametrize("information", [2, 320])
@pytest.mark.parametrize("share", [0.2, 1])
def test_always_valid_p_values_are_refused_at_any_level(rng, level, information, share):
    frame = fixed(rng)
    frame.update(always_valid(frame, information).head(int(share * len(frame))))
    with pytest.raises(InputError, match=r"sequential tests.*Export the standard errors"):
        screened(DataParameters(confidence_level=level), frame)


@pytest.mark.parametrize(
    ("name", "yes", "no"),
    [("method", "sequential", "fixed"), ("Stats engine", "mSPRT", "non-sequential"), ("isSequential", True, False)],
)
def test_a_column_that_marks_sequential_tests_is_asked_about_and_then_leaves_them_out(rng, name, yes, no):
    frame = fixed(rng, 10).assign(**{name: [yes] * 4 + [no] * 6})
    frame.update(always_valid(frame).head(4))
    with pytest.raises(UndecidedError, match=f"{name!r} seems to mark sequential tests"):
        screened(DataParameters(columns={"p_value": None}), frame)
    table = screened(DataParameters(columns={"sequential": name}), frame).table
    assert table["excluded_by"].tolist() == ["sequential"] * 4 + [""] * 6
    np.testing.assert_allclose(table["se"][4:], frame["true_error"][4:])


def test_a_sequential_test_is_read_from_its_standard_error(rng):
    frame = always_valid(fixed(rng)).rename(columns={"true_error": "se"}).assign(method="sequential", sequential=True)
    table = screened(DataParameters(), frame).table
    assert (table["excluded_by"] == "").all()
    np.testing.assert_allclose(table["se"], frame["se"])


def test_rounded_and_one_sided_p_values_and_an_ideas_description_are_no_fault(rng):
    frame = fixed(rng).assign(notes="Sequential onboarding")
    one_sided = frame.assign(p_value=stats.norm.sf(frame["effect"] / frame["true_error"]))
    for export in (frame.round({"effect": 1, "ci_lower": 1, "ci_upper": 1, "p_value": 2}), one_sided):
        np.testing.assert_allclose(
            screened(DataParameters(), export).table["se"], frame["true_error"], atol=0.05 / 1.96
        )
