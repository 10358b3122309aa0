import pandas as pd
import pytest

from abtails.data.read.rows import read_rows
from abtails.data.read.sheet import UndecidedError
from abtails.parameters.data import DataParameters


def arms(**metrics):
    """Each metric's rates, in pairs of a control's and a treatment's."""
    rows = [
        {"experiment": f"e{i // 2}", "variant": "AB"[i % 2], "metric": metric, "n": 10_000, "rate": rate}
        for metric, rates in metrics.items()
        for i, rate in enumerate(rates)
    ]
    return pd.DataFrame(rows)


def read(frame, **parameters):
    return read_rows(frame, DataParameters(**parameters), partial=False)


@pytest.mark.parametrize(
    ("rates", "declared", "unit", "fractions"),
    [
        ([0.1, 1], None, "fraction", [0.1, 1]),
        ([10, 0], None, "percent", [0.1, 0]),
        ([4, 5, 0.9, 3], None, "percent", [0.04, 0.05, 0.009, 0.03]),
        ([0.8, 0.9], "percent", "percent", [0.008, 0.009]),
        (["0.8%", "0.009"], None, "fraction", [0.008, 0.009]),
        (["0.8%", "1.2%"], "fraction", None, [0.008, 0.012]),
    ],
)
def test_the_unit_of_bare_rates(rates, declared, unit, fractions):
    rows = read(arms(buy=rates), rates_are=declared)
    assert rows.rates_are == unit
    assert rows.frame["rate"].tolist() == pytest.approx(fractions)


@pytest.mark.parametrize(
    "metrics",
    [
        {"buy": [0.9, 0.95, 0.8, 1.05] + [0.9] * 20},
        {"buy": [1.1, 1.2, 0.9, 1.3]},
        {"buy": [0.04, 0.05], "click": [30, 31]},
        {"buy": [8, 9, 7, 8, 6, 7, 0.08, 0.09]},
    ],
)
def test_rates_on_both_sides_of_one_are_a_question(metrics):
    with pytest.raises(UndecidedError, match=r"Row \d+ has .*rates_are: percent") as raised:
        read(arms(**metrics))
    assert raised.value.key == "rates_are"


def test_both_arms_of_a_comparison_share_one_unit(load):
    text = "experiment,control_n,control_rate,treatment_n,treatment_rate\na,1000,0.9,1000,3\nb,1000,4,1000,5\n"
    assert load(text).table["control_mean"].tolist() == pytest.approx([0.009, 0.04])


@pytest.mark.parametrize("cells", [("10", "11", "0.3"), ("10%", "11%", "0.3%"), ("0.1", "0.11", "0.003")])
def test_a_rates_error_is_in_the_rates_unit(load, cells):
    text = "experiment,variant,n,rate,se\na,A,10000,{0},{2}\na,B,10000,{1},{2}\n".format(*cells)
    assert load(text).table["se"].tolist() == pytest.approx([100 * 0.003 * 2**0.5 / 0.105])
