from datetime import datetime

import openpyxl
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from abtails.data.read.files import MAX_ROWS, input_files
from abtails.errors import InputError
from abtails.parameters.data import DataParameters
from tests.support import screened

CLEAN = "experiment,area,effect,se\n058875,NA,1234.5,0.25\ncafé,Búsqueda,-0.5,2\n"


def test_identifiers_stay_text(load):
    table = load(CLEAN).table
    assert table[["experiment", "area", "effect", "se"]].to_numpy().tolist() == [
        ["058875", "NA", 1234.5, 0.25],
        ["café", "Búsqueda", -0.5, 2.0],
    ]


@pytest.mark.parametrize(
    "text",
    [
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", ";").replace(".", ",").replace("1234", "1.234"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.rstrip(),
        CLEAN.replace("1234.5", '"1,234.5"').replace("-0.5", "−0.5"),
        CLEAN.replace("experiment,area,effect,se", " Experiment ,AREA, Effect,SE"),
        "Experiment results, all teams\n\n" + CLEAN,
        "sep=;\n" + CLEAN.replace(",", ";"),
        CLEAN.replace("\n", "\n\n,,,\n  \n"),
        CLEAN.replace("\n", ",,\n"),
        CLEAN + CLEAN,
    ],
)
def test_dialects_give_the_clean_table(load, text):
    assert_frame_equal(load(text).table, load(CLEAN).table)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_common_encodings(load, encoding):
    assert_frame_equal(load(CLEAN, encoded=encoding).table, load(CLEAN).table)


def test_a_declared_encoding(load):
    history = load("experiment,effect,se\n検索,1,1\n", encoded="shift_jis", encoding="shift_jis")
    assert history.table["experiment"].tolist() == ["検索"]


def test_rows_are_numbered_as_a_spreadsheet_shows_them(load):
    history = load('Title\n\nexperiment,effect,se\n"a\nb",1,1\n\n \nc,1,0\n')
    assert history.bad_values[["row", "column"]].to_numpy().tolist() == [[7, "se"]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("experiment,effect,se\n", "no rows"),
        ("experiment,effect,se\na,1,1\nb,1,234.5,1\n", "row 3 does not have the header's 3 cells"),
        ("experiment,effect,se\0\n", "not plain text"),
        ('experiment,effect,se,area\na,1,1,"x\nb,2,1,y\n', "row 2 opens a quotation mark"),
        ("just some words\n", "data.csv"),
    ],
)
def test_broken_files_are_refused(load, text, message):
    with pytest.raises(InputError, match=message):
        load(text)


@pytest.mark.parametrize("name", ["data.xlsx", "data.parquet", "data.xls"])
def test_a_file_that_is_not_what_its_name_says(tmp_path, name):
    (tmp_path / name).write_text(CLEAN, encoding="utf-8")
    with pytest.raises(InputError, match=name):
        screened(DataParameters(), tmp_path / name)


def workbook(path, **tabs):
    book = openpyxl.Workbook()
    for title, rows in tabs.items():
        tab = book.create_sheet(title)
        for row in rows:
            tab.append(row)
    book.save(path)
    return book


def test_excel_cells_mean_what_they_show(tmp_path):
    path = tmp_path / "data.xlsx"
    rows = [
        ["Results"],
        [],
        ["experiment", "date", "effect", "se"],
        [58875, datetime(2024, 2, 1), 0.012, 0.005],
    ]
    book = workbook(path, Notes=[["Exported by hand"]], Results=rows)
    for cell, shown in (("A4", "000000"), ("C4", "0.0%"), ("D4", "0.0%")):
        book["Results"][cell].number_format = shown
    book.save(path)
    history = screened(DataParameters(), path)
    row = history.table.iloc[0]
    assert row[["experiment", "date", "effect", "se"]].tolist() == ["058875", datetime(2024, 2, 1), 1.2, 0.5]
    assert history.percent


def test_a_workbook_with_two_tables_needs_a_sheet(tmp_path):
    path, header = tmp_path / "data.xlsx", ["experiment", "effect", "se"]
    workbook(path, old=[header, ["a", 1, 1]], new=[header, ["b", 1.234, 1]])
    with pytest.raises(InputError, match="several sheets"):
        screened(DataParameters(), path)
    assert screened(DataParameters(sheet="new"), path).table["effect"].tolist() == [1.234]


def test_a_frame_with_numeric_ids_and_an_index():
    frame = pd.DataFrame({"experiment": [7.0, 8.0], "effect": [1, 2], "se": pd.array([1, None], "Int64")})
    table = screened(DataParameters(), frame.set_index("experiment")).table
    assert table[["experiment", "excluded_by"]].to_numpy().tolist() == [["7", ""], ["8", "missing_se"]]


def test_a_folder_is_read_as_one_history(tmp_path):
    (tmp_path / "a.csv").write_text("experiment;effect;se\na;0,5;0\n")
    pd.DataFrame({"experiment": ["b"], "effect": 2.0, "se": 1.0, "area": "x"}).to_parquet(tmp_path / "b.parquet")
    for other in ("notes.md", "~$a.xlsx", ".hidden.csv"):
        (tmp_path / other).write_text("not data")
    history = screened(DataParameters(), tmp_path)
    assert [file.name for file in input_files(tmp_path)] == ["a.csv", "b.parquet"]
    assert history.table[["effect", "area"]].to_numpy().tolist() == [[0.5, ""], [2.0, "x"]]
    assert history.bad_values["file"].tolist() == ["a.csv"]


@pytest.mark.parametrize(
    ("other", "message"),
    [
        ("experiment,n,successes\nb,5,1\n", "share one shape"),
        ("experiment,effect,se\nb,1%,1%\n", "percent signs"),
    ],
)
def test_files_in_a_folder_must_agree(tmp_path, other, message):
    (tmp_path / "a.csv").write_text("experiment,effect,se\na,1,1\n")
    (tmp_path / "b.csv").write_text(other)
    with pytest.raises(InputError, match=message):
        screened(DataParameters(), tmp_path)


def test_missing_input(tmp_path):
    with pytest.raises(InputError, match="no file or folder"):
        input_files(tmp_path / "absent.csv")
    with pytest.raises(InputError, match="holds no"):
        input_files(tmp_path)


def test_too_many_rows_are_refused_before_parsing(load):
    with pytest.raises(InputError, match="limit of 5,000,000 rows"):
        load("experiment,effect,se\n" + "x\n" * (MAX_ROWS + 100))
