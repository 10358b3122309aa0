import pandas as pd
import pytest

from abtails.errors import InputError


def dated(*dates):
    return "experiment;effect;se;date\n" + "".join(f"e{i};1;1;{date}\n" for i, date in enumerate(dates))


@pytest.mark.parametrize(
    "dates",
    [
        ("2024-02-01", "2024-03-25"),
        ("2024/2/1", "2024/3/25"),
        ("20240201", "20240325"),
        ("01/02/2024", "25/03/2024"),
        ("2/1/24", "3/25/24"),
        ("01.02.2024", "25.03.2024"),
        ("1 Feb 2024", "March 25, 2024"),
        ("45323", "45376.0"),
        ("1706745600", "1711324800000"),
        ("20240201", "20240325"),
        ("01-Feb-24", "25-Mar-24"),
        ("2024-02-01T01:00:00+01:00", "2024-03-25T00:00:00Z"),
        ("2/1/2024 12:00 AM", "3/25/2024 0:00"),
    ],
)
def test_date_spellings(load, dates):
    found = load(dated(*dates, "")).table["date"]
    assert found[:2].tolist() == [pd.Timestamp("2024-02-01"), pd.Timestamp("2024-03-25")]
    assert pd.isna(found[2])


def test_an_ambiguous_date_needs_an_answer(load):
    with pytest.raises(InputError, match=r"row 2, column 'date'.*day_first"):
        load(dated("01/02/2024"))
    assert load(dated("01/02/2024"), day_first=True).table["date"][0].month == 2
    assert load(dated("01/02/2024"), day_first=False).table["date"][0].month == 1


@pytest.mark.parametrize("date", ["soon", "March", "4530", "2024-02-30", "03/25/2024", "today", "2024-25-03"])
def test_what_is_not_a_date_is_refused(load, date):
    with pytest.raises(InputError, match=r"row 3, column 'date'.*not a date"):
        load(dated("25/03/2024", date))


@pytest.mark.parametrize(("cell", "point", "comma"), [("1,234", 1234, 1.234), ("1.234", 1.234, 1234)])
def test_an_ambiguous_number_needs_an_answer(load, cell, point, comma):
    text = f"experiment;effect;se\na;{cell};2\n"
    with pytest.raises(InputError, match=r"row 2, column 'effect'.*`decimal`"):
        load(text)
    assert load(text, decimal=".").table["effect"][0] == point
    assert load(text, decimal=",").table["effect"][0] == comma


@pytest.mark.parametrize("count", ["3,052", "3.052", "3 052", "3'052"])
def test_a_separator_in_a_count_groups_thousands(load, count):
    assert load(f"experiment;n;successes\na;{count};150\na;900;40\n").table["control_n"][0] == 3052


def test_mixed_decimal_marks_are_refused(load):
    with pytest.raises(InputError, match=r"mixed.*row 2.*row 3"):
        load("experiment;effect;se\na;0.5;1\nb;0,5;1\n")


@pytest.mark.parametrize("cell", ["about 1", "1.2.3", "１２", "0.5-", "%"])
def test_what_is_not_a_number_is_refused(load, cell):
    with pytest.raises(InputError, match=r"row 3, column 'effect'.*not a number"):
        load(f"experiment,effect,se\na,1,1\nb,{cell},1\n")


def test_percent_signs(load):
    history = load("experiment,effect,se,valid_prob\na,1.2%,0.5 %,50%\n")
    assert history.table.loc[0, ["effect", "se", "valid_prob"]].tolist() == [1.2, 0.5, 0.5]
    assert history.percent
    assert not history.lift_declared
    with pytest.raises(InputError, match="column 'se': the units are unclear"):
        load("experiment,effect,se\na,1.2%,0.005\n")


def test_flags(load):
    table = load("experiment,effect,se,shipped\na,1,1,Yes\nb,1,1,FALSE\nc,1,1,\n").table
    assert table["shipped"].fillna(-1).tolist() == [1, 0, -1]
    with pytest.raises(InputError, match="row 2, column 'shipped'"):
        load("experiment,effect,se,shipped\na,1,1,maybe\n")


@pytest.mark.parametrize(
    ("column", "value"),
    [("valid_prob", 1.5), ("valid_prob", -0.1), ("noise_corr", 1.2), ("planned_share", 0), ("metric", "")],
)
def test_impossible_values_are_refused(load, column, value):
    with pytest.raises(InputError, match=f"row 2, column '{column}'"):
        load(f"experiment,effect,se,{column}\na,1,1,{value}\n")


def test_two_spellings_of_a_name_are_one_unless_they_meet(load):
    text = "experiment,metric,area,effect,se\na,revenue,Ads,1,1\nb,Revenue,ads,1,1\nc,revenue,Ads,1,1\n"
    assert load(text).table[["metric", "area"]].drop_duplicates().to_numpy().tolist() == [["revenue", "Ads"]]
    assert load(text, lower_is_better="Revenue").table["effect"].tolist() == [-1] * 3
    assert set(load(text + "a,Revenue,Ads,2,1\n").table["metric"]) == {"revenue", "Revenue"}


@pytest.mark.parametrize("name", ["Banner test", "banner  test", "banner\u200b test", "banner\u202ftest\ufeff"])
def test_a_retyped_name_keeps_its_arms_together(load, name):
    table = load(f"experiment,variant,n,successes\nbanner test,control,100,10\n{name},B,100,30\n").table
    assert table["effect"].tolist() == pytest.approx([100])


def test_a_joiner_stays_in_a_name(load):
    assert load("experiment,effect,se\nمی\u200cشود,1,1\n").table["experiment"][0] == "می\u200cشود"


def test_both_encodings_of_an_accent_are_one_name(load):
    table = load("experiment,metric,effect,se\na,caf\u00e9,1,1\nb,cafe\u0301,1,1\n").table
    assert table["metric"].tolist() == ["caf\u00e9"] * 2


def test_a_point_in_a_count_is_not_taken_for_a_fraction(load):
    with pytest.raises(InputError, match=r"'10\.000' could hold.*`decimal`"):
        load("experiment,n,rate\na,10.000,5%\na,10.000,6%\n")


def test_a_terminals_colour_codes_are_no_part_of_a_name(load):
    assert load("experiment,effect,se\n\x1b[32mbanner\x1b[0m,1,1\n").table["experiment"].tolist() == ["banner"]
