import numpy as np
import openpyxl
import pandas as pd
import pytest

from abtails.data.audit.worksheet import FORMAT_VERSION, apply_worksheet, write_worksheet
from abtails.errors import InputError
from abtails.parameters.data import DataParameters
from tests.support import ROOT, screened

IDS = ["#N/A", "058875", "=1+1", "bell\a", "検索"]


@pytest.fixture
def table():
    frame = pd.DataFrame({"experiment": IDS * 2, "metric": np.repeat(["goal", "proxy"], 5), "effect": 1, "se": 2})
    return screened(DataParameters(), frame).table


@pytest.fixture
def path(table, tmp_path):
    write_worksheet(table[:5].assign(selected_as="random"), tmp_path / "audit.xlsx")
    return tmp_path / "audit.xlsx"


def test_ids_are_text_cells(path):
    book = openpyxl.load_workbook(path)
    cells = book["Audit"]["A"][1:]
    assert [cell.value for cell in cells][:3] == IDS[:3]
    assert {(cell.data_type, cell.number_format) for cell in cells} == {("s", "@")}
    assert book.sheetnames == ["Audit", "Instructions"]
    assert book.properties.version == str(FORMAT_VERSION)


def test_an_untouched_worksheet_audits_nothing(table, path):
    result = apply_worksheet(table, path)
    pd.testing.assert_frame_equal(result.drop(columns="selected_as"), table)
    assert set(result["selected_as"]) == {"random"}


def test_answers_reach_every_metric(table, path):
    book = openpyxl.load_workbook(path)
    book["Audit"]["G3"], book["Audit"]["G4"], book["Audit"]["H4"] = 0, 0.125, "NA"
    book["Audit"].delete_rows(6)
    book.save(path)
    result = apply_worksheet(table, path)
    assert result["valid_prob"].fillna(-1).tolist() == [-1, 0, 0.125, -1, -1] * 2
    assert result["idea"].tolist() == ["", "", "NA", "", ""] * 2
    assert result["selected_as"].tolist() == [*["random"] * 4, ""] * 2


def test_a_copy_saved_as_csv_keeps_what_it_leaves_empty(table, tmp_path):
    (tmp_path / "audit.csv").write_text("experiment;variant;valid_prob;idea\n058875;;0,5;\n058875;;;\n=1+1;;;\n")
    result = apply_worksheet(table.assign(valid_prob=1.0, idea="own"), tmp_path / "audit.csv")
    assert result["valid_prob"].tolist() == [1, 0.5, 1, 1, 1] * 2
    assert set(result["idea"]) == {"own"}


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("58875,,1,", "row 2, column 'experiment'.*leading zero"),
        ("058875,B,1,", "row 2, column 'variant'"),
        ("058875,,90,", "row 2, column 'valid_prob'.*outside 0 to 1"),
        ("058875,,fine,", "row 2, column 'valid_prob'.*not a number"),
        ("058875,,1,\n=1+1,,1,\n058875,,0,", "row 4, column 'valid_prob'.*row 2"),
        ("058875,,1,x\n058875,,1,y", "row 3, column 'idea'.*row 2"),
    ],
)
def test_mistakes_name_their_row_and_column(table, tmp_path, rows, message):
    (tmp_path / "audit.csv").write_text(f"experiment,variant,valid_prob,idea\n{rows}\n")
    with pytest.raises(InputError, match=message):
        apply_worksheet(table, tmp_path / "audit.csv")


def test_an_empty_worksheet_round_trips(table, tmp_path):
    write_worksheet(table[:0].assign(selected_as=""), tmp_path / "audit.xlsx")
    assert set(apply_worksheet(table, tmp_path / "audit.xlsx")["selected_as"]) == {""}


def test_a_missing_worksheet(table, tmp_path):
    with pytest.raises(InputError, match="no audit worksheet"):
        apply_worksheet(table, tmp_path / "absent.xlsx")


def test_a_formula_with_no_saved_value_is_named(table, path):
    book = openpyxl.load_workbook(path)
    book["Audit"]["I1"], book["Audit"]["I2"] = "notes", "=1+1"
    book.save(path)
    assert apply_worksheet(table, path)["valid_prob"].isna().all()
    book["Audit"]["G4"] = "=1-0.5"
    book.save(path)
    with pytest.raises(InputError, match="column 'valid_prob': cell G4 is a formula"):
        apply_worksheet(table, path)


def test_a_later_format_is_refused(table, path):
    book = openpyxl.load_workbook(path)
    book.properties.version = str(FORMAT_VERSION + 1)
    book.save(path)
    with pytest.raises(InputError, match=f"format version {FORMAT_VERSION + 1}"):
        apply_worksheet(table, path)


def test_a_worksheet_saved_by_libreoffice_gives_its_answers(table):
    """That file is this table's worksheet, filled in, with one answer as the formula =1/8, and saved by Calc 7.4."""
    result = apply_worksheet(table, ROOT / "tests/data/audit/cases/saved_by_libreoffice.xlsx")
    assert result["valid_prob"].fillna(-1).tolist() == [-1, 0, 0.125, -1, 1] * 2
    assert result["idea"].tolist() == ["", "", "NA", "", ""] * 2
