"""The examples of docs/weekly.md."""

import io
import re

import pandas as pd

from abtails.cli import main
from tests.advice.weekly import shop
from tests.support import ROOT


def test_every_example_runs_and_every_column_named_exists(tmp_path, monkeypatch, capsys):
    page, (arms, _, run) = (ROOT / "docs/weekly.md").read_text("utf-8"), shop()
    monkeypatch.chdir(tmp_path)
    (tmp_path / "RUN").symlink_to(run)
    arms[arms["experiment"].isin(arms["experiment"].unique()[:2])].to_csv("this_week.csv", index=False)
    printed = set()
    for command in re.findall("^abtails (.*)", page, re.MULTILINE):
        assert main(command.split()) == 0
        printed |= set(pd.read_csv(io.StringIO(capsys.readouterr().out)))
    tables = page + (ROOT / "docs/scoring.md").read_text("utf-8").split("## Running tests")[0]
    assert set(re.findall(r"`(\w+)`", "".join(re.findall(r"^\| ([^|]*)", tables, re.MULTILINE)))) <= printed
    found = {}
    exec(re.search("```python\n(.*?)```", page, re.DOTALL)[1], found)
    assert found["to_ship"]["experiment"].is_unique
    assert 3e6 < found["users"] < 4e6  # (2.8 × 339% × 2 / 1%)²
