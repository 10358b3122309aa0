import io

import pandas as pd
import pytest

from abtails.data.audit.worksheet import apply_worksheet
from abtails.data.read.files import write_csv

HISTORY = "experiment,variant,area,effect,se\nred\x1b[31m \x07 sale,b\x08lue,we\x9bb\x7f,1,1\n"


def test_names_lose_them_as_they_are_read(load):
    table = load(HISTORY).table
    assert table.loc[0, ["experiment", "variant", "area"]].tolist() == ["red sale", "blue", "web"]


def test_none_is_written_or_hides_a_formula():
    written = io.StringIO()
    write_csv(pd.DataFrame({"na\x1bme": ["\x01=1+1", "a\x9bb"]}), written)
    assert written.getvalue() == "name\n'=1+1\nab\n"


@pytest.mark.parametrize("mark", ["\ufffd", ""])
def test_a_worksheet_matches_with_or_without_their_stand_ins(load, tmp_path, mark):
    worksheet = tmp_path / "audit.csv"
    worksheet.write_text(f"experiment,variant,valid_prob\nred{mark}[31m {mark} sale,b{mark}lue,0.25\n", "utf-8")
    assert apply_worksheet(load(HISTORY).table, worksheet)["valid_prob"].tolist() == [0.25]
