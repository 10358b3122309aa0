"""Small made-up files, each of a kind that is easy to misread, with the values worked out apart from abtails."""

import csv
import re
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
import yaml

from abtails.data.init.starter import starter
from abtails.errors import InputError
from abtails.parameters.data import DataParameters
from tests.support import screened

CASES = Path(__file__).parent / "cases"
PROPOSED = None
NAN = np.nan


def as_saved(path, folder):
    return path


def as_european_text(path, folder):
    """Semicolons, decimal commas, UTF-16 and a title. A workbook loses its merged cells."""
    if path.suffix == ".xlsx":
        rows = list(openpyxl.load_workbook(path).active.iter_rows(max_row=50, max_col=5, values_only=True))
    else:
        rows = list(csv.reader(path.read_text("utf-8").splitlines()))

    def spell(cell):
        cell = "" if cell is None else str(cell)
        return cell.translate(str.maketrans(".,", ",.")) if re.fullmatch(r"[-+<]?[\d.,]+%?", cell) else cell

    with (folder / f"{path.stem}.csv").open("w", encoding="utf-16", newline="") as file:
        csv.writer(file, delimiter=";").writerows([["Results"], [], *(map(spell, row) for row in rows)])
    return Path(file.name)


@pytest.fixture(params=[as_saved, as_european_text])
def read(request, tmp_path):
    def read(name, settings):
        path = request.param(CASES / name, tmp_path)
        return screened(DataParameters(**yaml.safe_load(starter(path)[1]) if settings is PROPOSED else settings), path)

    return read


@pytest.mark.parametrize(
    ("name", "settings", "right"),
    [
        ("control_not_first.csv", {}, {"effect": [18.18] * 4}),
        ("two_controls.csv", {}, {"effect": [3.92, 9.49], "se": [6.10, 5.19], "excluded_by": ["aa_test", ""]}),
        ("total_arm.csv", {}, {"excluded_by": ["", "split_mismatch", ""]}),
        ("stray_arm.csv", {}, {"excluded_by": ["", "split_mismatch", ""]}),
        ("pasted_name.csv", {}, {"experiment": ["banner test", "footer"], "effect": [18.18, 1.98]}),
        ("level_column.csv", {}, {"se": [2.0] * 3}),
        ("negative_baseline.csv", {"effects_are": "ratio"}, {"effect": [-40.0, 66.67]}),
        ("risk_ratio.csv", {"effects_are": "multiplier"}, {"effect": [4.88, -10.53, 66.67]}),
        ("tea_one_sided.csv", {"preset": "tea_tasting"}, {"metric": ["buy", "rev"], "se": [4.43, 6.23]}),
        ("p_value.csv", PROPOSED, {"se": [1.96, 2.01, NAN], "excluded_by": ["", "", "missing_se"]}),
        ("one_sided.csv", {}, {"se": [2.0, NAN, 2.0], "excluded_by": ["", "missing_se", ""]}),
        ("rate_visitors.csv", PROPOSED, {"effect": [9.52], "se": [6.01]}),
        ("sums.csv", {}, {"effect": [7.69], "se": [7.07]}),
        ("variant_prefix.csv", PROPOSED, {"effect": [18.18, -2.02], "shipped": [1, 0]}),
        ("serial_dates.csv", {}, {"date": [pd.Timestamp("2024-04-01"), pd.Timestamp("2024-04-18")]}),
        ("merged_header.xlsx", {}, {"effect": [18.18]}),
        ("merged_names.xlsx", {}, {"effect": [18.18]}),
        ("far_cell.xlsx", {}, {"excluded_by": [""] * 40}),
        ("gb_by_day.csv", {"preset": "growthbook"}, {"effect": [16.51], "se": [5.89]}),
        ("gb_zero_arm.csv", {"preset": "growthbook"}, {"effect": [-200], "se": [28.14]}),
        (
            "one_rate_above_1.csv",
            {"rates_are": "fraction"},
            {
                "effect": [7.16, 15.19, 8.96, 4.0],
                "se": [NAN, 5.81, 4.11, 2.76],
                "excluded_by": ["bad_count", "", "", ""],
            },
        ),
        ("all_among_parts.csv", {"columns": {"part": "country"}}, {"effect": [2.30, 7.46], "se": [2.94, 2.96]}),
        ("total_row.csv", {}, {"effect": [9.52, 2.32]}),
        ("ratio_metric.csv", {"columns": {"n": "users"}}, {"effect": [-7.29], "se": [1.57]}),
        ("ratio_metric.csv", PROPOSED, {"effect": [-7.29], "se": [1.57]}),
        ("holdout_arm.csv", {}, {"variant": ["test"] * 4, "excluded_by": [""] * 4}),
        ("both_directions.csv", {"control": "control", "effects_are": "ratio"}, {"effect": [1.19, 3.92]}),
        ("winner_index.csv", PROPOSED, {"variant": ["Blue", "Green", "Short", "Large"], "shipped": [1, 0, 0, 1]}),
        ("winner_id.csv", PROPOSED, {"variant": ["Blue", "Green", "Short", "Large"], "shipped": [1, 0, 0, 1]}),
    ],
)
def test_the_right_values(read, name, settings, right):
    history = read(name, settings)
    for column, values in right.items():
        found = history.table[column].tolist()
        assert found == (pytest.approx(values, abs=0.006, nan_ok=True) if column in ("effect", "se") else values)
    assert history.funnel["rows"].iloc[-1] == (history.table["excluded_by"] == "").sum()


def test_the_original_is_the_control_however_the_rows_are_sorted(read):
    table = read("sorted_by_visitors.csv", PROPOSED).table
    assert table["experiment"].nunique() == 35
    assert table["variant"].str.startswith("Variation").all()
    assert table["effect"][0] == pytest.approx(100 * (283 / 10_530 - 286 / 10_422) / (569 / 20_952))


@pytest.mark.parametrize(
    ("name", "reason", "rows"),
    [
        ("stray_arm.csv", "stray_arm", 1),
        ("total_row.csv", "total_row", 1),
        ("holdout_arm.csv", "holdout_arm", 3),
        ("both_directions.csv", "other_pair", 2),
    ],
)
def test_rows_that_are_no_result_are_counted_apart(read, name, reason, rows):
    assert read(name, {}).funnel.set_index("reason").loc[reason, "rows"] == rows


@pytest.mark.parametrize(("name", "columns"), [("ramp_phases.csv", {"part": "phase"}), ("still_running.csv", None)])
def test_the_proposed_columns(name, columns):
    assert yaml.safe_load(starter(CASES / name)[1]).get("columns") == columns


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("restart_unnamed.csv", "2024-03-01 and 2024-11-25"),
        ("risk_ratio.csv", "`effects_are: multiplier`"),
        ("one_rate_above_1.csv", "has 1.0433.*`rates_are: fraction`"),
    ],
)
def test_the_refusals(read, name, message):
    with pytest.raises(InputError, match=message):
        read(name, {})
