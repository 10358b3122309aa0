import numpy as np
import pandas as pd
import pytest

from abtails import InputError, read_history
from abtails.data.init.starter import starter
from abtails.data.read.results import read_results
from abtails.parameters.data import DataParameters

END = {"columns": {"end_date": "end"}}


@pytest.fixture
def table(tmp_path):
    def table(text, *, weekly=False, **parameters):
        (tmp_path / "data.csv").write_text(text)
        return read_results(tmp_path / "data.csv", DataParameters(**parameters), partial=weekly).table

    return table


@pytest.fixture
def running(table):
    return lambda text, **options: table(text, **options)["running"].tolist()


def with_statuses(words):
    return "experiment,effect,se,Status\n" + "".join(f"e{i},1,1,{word}\n" for i, word in enumerate(words))


@pytest.mark.parametrize(
    ("words", "right"),
    [
        (["running", "In Progress", "IN_PROGRESS", "active", "Ongoing", "live", "Running (week 2)"], True),
        (["paused", "On hold", "Enrolling", "Observing", "Draft", "Not finished"], True),
        (["stopped", "not running", "inactive", "Decision made", "Completed", "Rolled back", "Ended early"], False),
        (["", "n/a"], False),
    ],
)
def test_the_words_of_a_status(running, words, right):
    assert running(with_statuses(words)) == [right] * len(words)


@pytest.mark.parametrize(
    "word", ["In review", "Significant", "Laufend", "3", "Final week", "Winner so far", "Done ramping"]
)
def test_a_status_that_is_not_known_is_a_question(running, tmp_path, word):
    text = with_statuses(["Complete", word])
    with pytest.raises(InputError, match=f"row 3.*whose status is '{word}' has finished.*`statuses: "):
        running(text)
    assert 'statuses: "???"' in starter(tmp_path / "data.csv")[1]
    assert running(text, statuses={word.upper(): "running"}) == [False, True]
    assert running(text, statuses={word: "finished"}) == [False, False]


def test_a_launch_that_is_live_has_finished(running):
    rows = "a,A,99,9,live,no\na,B,99,9,live,yes\nb,A,99,9,live,\nb,B,99,9,live,\n"
    assert running("experiment,variant,n,successes,status,shipped\n" + rows) == [0, 1]


def test_a_launch_whose_test_was_never_closed_has_finished_in_a_history(running):
    text = "experiment,effect,se,status,shipped,days,planned_days\na,1,1,Running,yes,30,21\nb,1,1,Running,yes,3,21\n"
    assert running(text) == [False, True]
    assert running(text, weekly=True) == [True, True]


def test_a_launch_that_was_never_closed_counts_though_the_data_has_no_days():
    rows = pd.DataFrame({"experiment": list("abc"), "effect": 1, "se": 1, "shipped": ["yes", "yes", "no"]})
    table = read_history(rows.assign(status=["Running", "Complete", "Complete"]))
    assert table["shipped"].tolist() == [1, 1, 0]
    assert not table["running"].any()


def test_a_test_with_no_status_that_is_short_of_its_plan(running):
    """In a history it was stopped early, unless its plan runs past the end of the export."""
    rows = ["a,2025-01-01,10,21,no", "b,2025-06-01,10,21,no", "c,2025-06-01,10,21,yes", "d,2025-05-21,21,21,no"]
    text = "experiment,date,days,planned_days,shipped,effect,se\n" + "".join(f"{row},1,1\n" for row in rows)
    assert running(text) == [False, True, False, False]
    assert running(text, weekly=True) == [True, True, False, False]


def test_a_new_test_under_the_least_days_is_running_unless_it_says_otherwise(running):
    text = "experiment,effect,se,days,status\na,1,1,3,\nb,1,1,3,done\nc,1,1,7,\nd,1,1,,\n"
    assert running(text, weekly=True) == [True, False, False, False]
    assert running(text, weekly=True, least_days=2) == running(text) == [False] * 4


@pytest.mark.parametrize(
    ("cells", "is_running", "days", "planned_days"),
    [
        ("Running,2025-03-22,2025-03-04,", True, 3, 21),
        (",2025-03-22,2025-03-04,", True, 3, 21),
        ("Running,2025-03-22,,", True, np.nan, 21),
        ("Running,2025-03-04,,21", True, 3, 21),  # That end is not the planned one, so it is today.
        ("Complete,2025-03-22,2025-03-22,", False, 21, np.nan),
        (",2025-03-22,2025-03-21,", False, 21, np.nan),
        (",2025-03-22,,", False, 21, np.nan),
    ],
)
def test_an_end_date_may_be_only_the_plan(table, cells, is_running, days, planned_days):
    text = f"experiment,effect,se,date,status,end,snapshot,planned_days\na,1,1,2025-03-01,{cells}\n"
    found = table(text, weekly=True, **END).loc[0, ["running", "days", "planned_days"]]
    np.testing.assert_array_equal(found.astype(float), [is_running, days, planned_days])


def test_a_new_test_with_a_plan_is_running_until_something_shows_that_it_got_there(running):
    assert running("experiment,effect,se,planned_days,snapshot\na,1,1,21,2\n", weekly=True) == [True]


def test_one_stopped_arm_does_not_finish_a_test(running):
    text = "experiment,variant,effect,se,status,days,planned_days\na,B,1,1,,2,21\na,C,1,1,Stopped,2,21\n"
    assert running(text, weekly=True) == [True, True]


def test_a_new_test_cannot_have_run_past_today(table, running):
    start, end = (f"{pd.Timestamp.now() + pd.Timedelta(days=days):%Y-%m-%d}" for days in (-2, 19))
    assert running(f"experiment,effect,se,date\na,1,1,{start}\n", weekly=True) == [True]
    text = f"experiment,effect,se,date,end,status,planned_days\na,1,1,{start},{end},Running,28\n"
    assert table(text, weekly=True, **END)["days"].isna().all()


def test_a_new_test_whose_end_is_still_to_come_is_running(running):
    assert running("experiment,effect,se,date,end\na,1,1,2199-01-01,2199-01-22\n", weekly=True, **END) == [True]


def test_a_column_of_launches_may_say_running(running):
    assert running("experiment,effect,se,shipped\na,1,1,yes\nb,1,1,In progress\n") == [0, 1]


def test_one_column_may_be_the_status_and_the_launches(running, load):
    text = "experiment,effect,se,status\na,1,1,shipped\nb,1,1,active\nc,1,1,completed\n"
    assert running(text, columns={"shipped": "status"}) == [0, 1, 0]
    np.testing.assert_array_equal(load(text, columns={"shipped": "status"}).table["shipped"], [1, np.nan, 0])


def test_a_flag_may_be_the_status(running):
    assert running("experiment,effect,se,is_running\na,1,1,true\nb,1,1,0\n", columns={"status": "is_running"}) == [1, 0]


def test_any_row_of_the_latest_snapshot_speaks_for_the_experiment(running):
    rows = [
        *("a,A,early,1,running", "a,B,early,1,running", "a,A,late,2,stopped", "a,B,late,2,stopped"),
        *("b,A,early,1,running", "b,B,early,1,", "b,A,late,1,", "b,B,late,1,stopped"),
    ]
    text = "experiment,variant,metric,snapshot,status,n,successes\n" + "".join(f"{row},99,9\n" for row in rows)
    assert running(text) == [0, 1, 0, 1]


def test_a_runs_own_status_is_read_back(running):
    header = "experiment,variant,metric,effect,se,weight,excluded_by,posterior_mean,status\n"
    assert running(header + "a,B,m,1,1,1,,1,running\nb,B,m,1,1,1,,1,\n") == [1, 0]
