import pytest
import yaml

from abtails.errors import InputError
from abtails.parameters.data import DataParameters
from abtails.parameters.starter import starter
from tests.support import real_file


def run(path):
    found, text = starter(path)
    parameters = DataParameters(**yaml.safe_load(text))
    return found, text, parameters.load(parameters.data)


def test_plain_columns_leave_the_choices_to_the_user(tmp_path):
    path = tmp_path / 'my "data" é=1.csv'
    path.write_text('experiment,metric,area,effect,se\na,1,NA,1,1\na,"x\ngoal: y",NA,1,1\n')
    found, text, history = run(path)
    assert yaml.safe_load(text) == {"data": str(path)}
    for key in ("goal", "proxy", "noise_correlation", "lower_is_better", "effects_are"):
        assert f"\n# {key}: " in text
    assert len(history.table) == 2
    for fact in ("Shape: effects", "Experiments: 1", 'Metrics: "1"', 'Areas: "NA"'):
        assert fact in found


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("Test Name,Arm,Visitors,Conversions\na,A,100,10\na,B,100,30\n", 100),
        ("test_id,lift,std_error\na,3,1\n", 3),
        ("metric,variation,users,perUserValue,perUserValueStdDev\nm,A,100,9,30\nm,B,100,11,40\n", 20),
    ],
)
def test_other_names_are_guessed(tmp_path, content, expected):
    (tmp_path / "data.csv").write_text(content)
    assert run(tmp_path / "data.csv")[2].table["effect"].tolist() == pytest.approx([expected])


def test_an_unknown_layout_lists_its_columns(tmp_path):
    (tmp_path / "data.csv").write_text("foo,bar,baz\n1,2,3\n")
    with pytest.raises(InputError, match=r"(?s)Found: 'foo', 'bar', 'baz'.*Needed.*columns:"):
        starter(tmp_path / "data.csv")


@pytest.mark.parametrize(
    ("name", "experiments", "comparisons"),
    [("asos", "78", 396), ("upworthy", "4,873", 22_666 - 4873)],
)
def test_the_real_histories(name, experiments, comparisons):
    found, _, history = run(real_file(name))
    assert f"Experiments: {experiments}\n" in found
    assert len(history.table) == comparisons
