"""Neither the order of the rows nor the way a file was saved changes the table."""

import csv
import io
import tempfile
from pathlib import Path

import pandas as pd
from hypothesis import given, settings
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal

from abtails.data.read.sheet import UndecidedError
from abtails.parameters.data import DataParameters
from tests.support import screened

seeded = settings(max_examples=30, deadline=None, derandomize=True, database=None)
NAMES = ["058875", "58875", "NA", "null", "café", "a, b; c", 'say "hi"', "1e5", "<script>", "$a$ | b"]
MEASURES = {
    "effects": ["effect", "se"],
    "arms": ["n", "mean", "variance"],
    "comparisons": [f"{arm}_{name}" for arm in ("control", "treatment") for name in ("n", "mean", "variance")],
}


@st.composite
def histories(draw):
    shape = draw(st.sampled_from(list(MEASURES)))
    rng = draw(st.randoms(use_true_random=False))
    rows = []
    for experiment in draw(st.lists(st.sampled_from(NAMES), min_size=1, max_size=3, unique=True)):
        about = {
            "experiment": experiment,
            "area": rng.choice(NAMES),
            "date": pd.Timestamp(2024, 3, rng.randint(13, 31)),
        }
        for variant in ["control"] * (shape == "arms") + ["b", "c"][: rng.randint(1, 2)]:
            for metric, snapshot in (("1", 1), ("1", 2), ("clicks", 2)):
                # Odd sixteenths have four decimals, so that a file always shows its decimal mark.
                numbers = {
                    name: snapshot * rng.randint(9_000, 10_000)
                    if name.endswith("n") and "mean" not in name
                    else (2 * rng.randint(-999, 99_999) + 1) / 16
                    for name in MEASURES[shape]
                }
                # Snapshots are cumulative, so the first has the fewer users and the larger error.
                if snapshot == 1 and "se" in numbers:
                    numbers["se"] += 20_000
                rows.append(about | {"variant": variant, "metric": metric, "snapshot": snapshot} | numbers)
    return pd.DataFrame(rows + rows[: rng.randint(0, 2)])


def assert_same(found, expected):
    for part in ("table", "funnel", "split"):
        assert_frame_equal(getattr(found, part), getattr(expected, part), check_exact=True)


@seeded
@given(histories(), st.data())
def test_row_and_column_order_change_nothing(frame, data):
    rows, columns = (data.draw(st.permutations(range(size))) for size in frame.shape)
    assert_same(screened(DataParameters(), frame.iloc[rows, columns]), screened(DataParameters(), frame))


@seeded
@given(
    frame=histories(),
    delimiter=st.sampled_from(",;\t|"),
    marks=st.sampled_from([(".", ""), (".", ","), (",", ""), (",", "."), (",", "\u00a0")]),
    dates=st.sampled_from(["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y", "%d %b %Y"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    newline=st.sampled_from(["\n", "\r\n", "\r\n\r\n"]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    header=st.sampled_from([str, str.upper, lambda name: f" {name.replace('_', ' ').title()} "]),
    title=st.sampled_from(["", "Experiments; all, so far\n\n"]),
)
def test_the_dialect_changes_nothing(frame, delimiter, marks, dates, encoding, newline, quoting, header, title):
    def spell(cell):
        if isinstance(cell, pd.Timestamp):
            return cell.strftime(dates)
        return cell if isinstance(cell, str) else f"{cell:,}".translate({ord("."): marks[0], ord(","): marks[1]})

    text = io.StringIO()
    writer = csv.writer(text, delimiter=delimiter, lineterminator=newline, quoting=quoting)
    writer.writerows([map(header, frame.columns), *(map(spell, row) for row in frame.itertuples(index=False))])
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "data.csv")
        path.write_bytes((title + text.getvalue()).encode(encoding))
        try:
            history = screened(DataParameters(), path)
        except UndecidedError as question:
            # Between commas, a count of 9.000 may be nine, so the reader asks.
            assert (question.key, delimiter, marks) == ("decimal", ",", (",", "."))
            history = screened(DataParameters(decimal=","), path)
        assert_same(history, screened(DataParameters(), frame))


@settings(seeded, max_examples=10)
@given(histories())
def test_excel_and_parquet_change_nothing(frame):
    with tempfile.TemporaryDirectory() as folder:
        frame.to_excel(Path(folder, "data.xlsx"), index=False)
        frame.to_parquet(Path(folder, "data.parquet"))
        for path in Path(folder).iterdir():
            assert_same(screened(DataParameters(), path), screened(DataParameters(), frame))
