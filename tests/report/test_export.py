"""A warehouse's export goes through `init`, one edit, and `report`."""

import re

import nbformat
import pandas as pd
import pytest

from abtails import analyse
from abtails.arrays import KEY
from abtails.cli import main
from abtails.parameters.load import read_file
from tests.report.agreement import assert_one_posterior
from tests.support import report, results
from validation.worlds import company

GOAL = "ltv_90d"
pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shop")
    company.write(company.SHOP, 0, folder)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        assert main(["init", "export.csv"]) == 0
        assert main(["init", "export.csv"]) == 2  # It never overwrites.
        assert main(["report", "export.yml"]) == 2  # The goal is the user's to name.
    text, edits = re.subn("(?m)^goal:.*", f"goal: {GOAL}", (folder / "export.yml").read_text("utf-8"))
    assert edits == 1
    (folder / "export.yml").write_text(text, "utf-8")
    return folder


@pytest.fixture(scope="module")
def analysis(folder):
    return analyse(**read_file(folder / "export.yml") | {"data": str(folder / "export.csv")})


@pytest.fixture(scope="module")
def shipped(folder):
    return pd.read_csv(folder / "truth.csv", parse_dates=["date"]).query("shipped")


def near(estimate, truth):
    """Within the width of the 95% interval, which is about four standard errors."""
    return abs(estimate.mean - truth) < estimate.upper - estimate.lower


def test_the_launches_are_those_of_the_decision_column(analysis, shipped):
    launched = analysis.comparisons.about[analysis.launches.launched]
    assert launched[KEY].to_numpy().tolist() == shipped[KEY].to_numpy().tolist()
    assert analysis.impact.on_record == len(shipped)


def test_every_metric_has_a_total_near_the_truth_with_a_fall_in_refunds_taken_as_good(analysis, shipped):
    totals = {metric: each.total.delivered for metric, each in analysis.impact.metrics.items()}
    assert set(totals) == set(company.SHOP.metrics)
    assert [metric for metric, total in totals.items() if not near(total, shipped[metric].sum())] == []


def test_the_holdback_checks_its_year_and_is_no_launch(analysis, shipped):
    check, year = analysis.impact.checks[0], shipped[shipped["date"].dt.year == 2025]
    assert (check.experiment, check.metric, check.verdict) == ("HOLDBACK-2025", GOAL, "agrees")
    assert check.modelled.launches == len(year)
    assert near(check.measured, year[GOAL].sum())


def test_the_whole_report_and_its_chapter_on_impact_alone_give_one_total_from_one_posterior(folder):
    run = report("export.yml", "--only", "impact", "--format", "none", cwd=folder)
    assert_one_posterior(run, folder / "export.csv", GOAL)
    whole = report("export.yml", cwd=folder)
    assert results(whole)["impact"] == results(run)["impact"]
    assert "HOLDBACK-2025" in (whole / "report.html").read_text("utf-8")


def test_the_tails_alone_do_not_wait_for_the_planning_chapters_results(tmp_path):
    run = report("--only", "tails", "--format", "none", "--set", "simulate={experiments: 60}", cwd=tmp_path)
    assert "best 2% of ideas bring" not in str(
        [cell.get("outputs") for cell in nbformat.read(run / "notebooks/tails.ipynb", 4).cells]
    )
    assert results(run)["tails"]["fits"]
    assert {path.stem for path in (run / "notebooks").iterdir()} == {"audit", "tails"}
    assert {name for name, found in results(run).items() if found} == {"audit", "tails"}
