import numpy as np
import pytest

from abtails.history.reduce import to_comparisons
from abtails.history.rows import read_rows
from abtails.parameters.data import DataParameters


@pytest.fixture
def running(tmp_path):
    """The column `running` of the comparisons in a CSV file's text."""

    def running(text, **parameters):
        (tmp_path / "data.csv").write_text(text)
        rows = read_rows(tmp_path / "data.csv", DataParameters(**parameters), partial=False)
        frame, *_ = to_comparisons(rows, DataParameters())
        return frame["running"].fillna(-1).tolist()

    return running


@pytest.mark.parametrize(
    ("words", "right"),
    [
        (["running", "In Progress", "IN_PROGRESS", "active", "Ongoing", "live", "Running (week 2)"], 1),
        (["stopped", "not running", "inactive", "Decision made", "paused"], 0),
        (["", "n/a"], -1),
    ],
)
def test_the_words_of_a_status(running, words, right):
    text = "experiment,effect,se,Status\n" + "".join(f"e{i},1,1,{word}\n" for i, word in enumerate(words))
    assert running(text) == [right] * len(words)


def test_a_launch_that_is_live_has_finished(running):
    rows = "a,A,99,9,live,no\na,B,99,9,live,yes\nb,A,99,9,live,\nb,B,99,9,live,\n"
    assert running("experiment,variant,n,successes,status,shipped\n" + rows) == [0, 1]


def test_a_column_of_launches_may_say_running(running):
    assert running("experiment,effect,se,shipped\na,1,1,yes\nb,1,1,In progress\n") == [-1, 1]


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
    assert running(header + "a,B,m,1,1,1,,1,running\nb,B,m,1,1,1,,1,\n") == [1, -1]
