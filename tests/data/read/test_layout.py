import pytest
from pandas.testing import assert_frame_equal

from abtails.errors import InputError

LONG = "experiment,metric,effect,se\na,clicks,1,2\na,net_sales,3,4\n"


@pytest.mark.parametrize(
    ("header", "columns"),
    [
        ("clicks_effect,clicks_se,net_sales_effect,net_sales_se", {}),
        ("Effect clicks,SE clicks,Effect net_sales,SE net_sales", {}),
        ("d(clicks),e(clicks),d(net_sales),e(net_sales)", {"effect": "d({metric})", "se": "e({metric})"}),
    ],
)
def test_side_by_side_metrics_equal_metrics_in_rows(load, header, columns):
    history = load(f"experiment,{header}\na,1,2,3,4\n", columns=columns)
    assert_frame_equal(history.table, load(LONG).table)
    assert history.rows_read == 2


def test_side_by_side_arms_share_their_count(load):
    table = load("experiment,n,buy_successes,spend_mean,spend_sd\na,100,10,2,4\na,100,30,6,3\n").table
    assert table[["metric", "effect", "n"]].to_numpy().tolist() == [
        ["buy", pytest.approx(100), 200],
        ["spend", 100, 200],
    ]


def test_a_side_by_side_metric_without_its_error_is_refused(load):
    with pytest.raises(InputError, match="'sales' has only"):
        load("experiment,clicks_effect,clicks_se,sales_effect\na,1,2,3\n")


def test_an_unknown_layout_says_what_to_write(load):
    with pytest.raises(InputError) as caught:
        load("trial,effect,noise\na,1,2\n")
    message = str(caught.value)
    assert "Found: 'trial', 'effect', 'noise'" in message
    assert "effects: experiment, effect, se" in message
    assert 'columns:\n    experiment: "YOUR COLUMN"\n    se: "YOUR COLUMN"' in message


def test_a_misspelt_mapping_names_the_nearest_column(load):
    with pytest.raises(InputError, match=r"columns\.area.*Did you mean 'team'"):
        load("experiment,team,effect,se\na,x,1,2\n", columns={"area": "teem"})


def test_two_columns_of_one_name_are_refused(load):
    with pytest.raises(InputError, match="same name"):
        load("experiment,effect,se,SE\na,1,2,3\n")


def test_a_deviation_beside_a_count_is_ambiguous(load):
    with pytest.raises(InputError, match="estimate or single users"):
        load("experiment,effect,sd,n\na,1,2,100\n")


def test_arms_win_over_an_effect_unless_it_is_mapped(load):
    text = "experiment,effect,se,control_n,control_successes,treatment_n,treatment_successes\na,9,9,50,5,50,5\n"
    assert load(text).table["effect"][0] == 0
    assert load(text, columns={"effect": "effect"}).table["effect"][0] == 9
