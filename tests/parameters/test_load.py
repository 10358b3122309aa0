import pytest

from abtails import InputError
from abtails.parameters.load import override, read_file, validate
from tests.support import ROOT


@pytest.mark.parametrize("path", sorted((ROOT / "params").glob("*.yml")), ids=lambda path: path.stem)
def test_a_parameter_file_survives_being_stored(path):
    params = validate(read_file(path))
    assert validate(params.model_dump(mode="json")) == params


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("corpra=5", "Unknown parameter 'corpra'. The nearest valid one is 'corpora'"),
        ("audit.largst=5", "nearest valid one is 'audit.largest'"),
        ("min_days=7", "nearest valid one is 'filters.min_days'"),
        ("corpora=many", "Bad value for 'corpora'"),
        ("split_check=strict", "'auto', 'equal' or 'none'"),
        ("goal=NO", "put the name in quotes"),
        ("corpora", "KEY=VALUE"),
    ],
)
def test_a_mistake_names_its_key(setting, message):
    with pytest.raises(InputError, match=message):
        validate(override({}, [setting]))


def test_a_dotted_key_keeps_its_neighbours_and_a_number_can_be_a_name():
    params = validate(override({"audit": {"largest": 5}}, ["audit.random=7", "goal=1", "data=a=b.csv"]))
    assert (params.audit.largest, params.audit.random, params.goal, params.data) == (5, 7, "1", "a=b.csv")
