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


ALIASES = "{a0: &a0 [x, x], " + ", ".join(f"a{k}: &a{k} [{f'*a{k - 1}, ' * 9}]" for k in range(1, 12)) + "}"
MERGES = "{a0: &a0 {x: 1}, " + ", ".join(f"a{k}: &a{k} {{<<: [{f'*a{k - 1}, ' * 9}]}}" for k in range(1, 10)) + "}"


@pytest.mark.parametrize(
    ("value", "message"),
    [
        (ALIASES, "aliases"),
        (MERGES, "aliases"),
        ("&a [*a]", "levels deep"),
        ("[" * 2000 + "]" * 2000, "levels deep"),
        ("{a: " * 100 + "1" + "}" * 100, "levels deep"),
        ("{a: x, b: y, a: z}", "'a' is given twice"),
        ("{1: x, '1': y}", "'1' is given twice"),
    ],
    ids=["aliases", "merges", "loop", "lists", "mappings", "twice", "twice as a name"],
)
def test_yaml_that_would_hang_or_lose_a_value_is_refused(value, message, tmp_path):
    (tmp_path / "p.yml").write_text(f"labels: {value}\n")
    with pytest.raises(InputError, match=message):
        read_file(tmp_path / "p.yml")
    with pytest.raises(InputError, match=message):
        override({}, [f"labels={value}"])


def test_a_repeated_key_names_its_lines_and_plain_aliases_still_work(tmp_path):
    (tmp_path / "p.yml").write_text("seed: 1\ngoal: a\nseed: 2\n")
    with pytest.raises(InputError, match="on lines 1 and 3"):
        read_file(tmp_path / "p.yml")
    (tmp_path / "p.yml").write_text("a: &a {x: 1, y: 2}\nb: {<<: *a, y: 3}\n")
    assert read_file(tmp_path / "p.yml")["b"] == {"x": 1, "y": 3}
    with pytest.raises(InputError, match="levels deep"):
        override({}, ["a." * 2000 + "a=1"])
