"""Whole reports on the two public histories."""

import io
import re

import pandas as pd
import pytest
from pypdf import PdfReader

from tests.support import QUICK, ROOT, abtails, real_file, report, results


def build(name, folder):
    run = report(ROOT / f"params/{name}.yml", "--set", f"data={real_file(name)}", *QUICK, cwd=folder)
    pages = [page.extract_text() for page in PdfReader(run / "report.pdf").pages]
    for text in (
        "\n".join(pages),
        re.sub(r"<(script|style).*?</\1>|<.*?>", "", (run / "report.html").read_text("utf-8"), flags=re.S),
    ):
        assert run.name in text
        assert not re.findall(r"\b(?:nan|inf|np\.\w+|(?<!\.\s)None)\b|\?@|:::|Simulated data", text)
    assert pages[1].startswith("1 Which results can be trusted?")  # The summary is one page.
    return run


@pytest.fixture(scope="module")
def asos(tmp_path_factory):
    return build("asos", tmp_path_factory.mktemp("asos"))


def test_asos_states_the_reference_fit_and_its_assumption(asos):
    found = results(asos)
    assert {f["metric"]: f["alpha"] for f in found["tails"]["fits"]} == pytest.approx(
        {"1": 1.03076, "2": 1.13402, "3": 1.30139, "4": 1.42054}, rel=0.005
    )
    assert "This assumes that metric 4 is zero" in found["summary"]["answers"]["proxy"]
    assert found["areas"] is found["triage"] is None


def test_asos_gets_finite_and_sensible_planning_advice(asos):
    plan, effects = results(asos)["planning"], pd.read_csv(asos / "experiments.csv").query("metric == 4")["effect"]
    assert plan["cap"] <= effects.abs().max()
    assert 0 < plan["value"]["1.0"]["lower"] < plan["value"]["1.0"]["upper"] < effects.abs().mean()
    assert abs(plan["bar_z"]["mean"]) < 1
    assert 0 < plan["more_ideas"]["2.0"]["lower"] < plan["more_ideas"]["2.0"]["upper"] < 1


@pytest.mark.parametrize("own_table", [True, False])
def test_scoring_a_runs_own_experiments_gives_back_its_posteriors(asos, own_table):
    done = abtails("score", asos, asos / "experiments.csv" if own_table else real_file("asos"))
    scored, key = pd.read_csv(io.StringIO(done.stdout)), ["experiment", "variant"]
    for name, on in ("experiments.csv", [*key, "metric"]), ("proxy.csv", key):
        stored = (
            pd.read_csv(asos / name).filter(regex="^(goal_)?(posterior|prob)|^(experiment|variant|metric)$").dropna()
        )
        both = stored.merge(scored.drop_duplicates(on), on=on, suffixes=("", " scored"))
        assert len(both) == len(stored) > 90
        for column in stored.columns.difference(on):
            assert both[f"{column} scored"].to_numpy() == pytest.approx(both[column].to_numpy(), abs=1e-6)


def test_upworthy(tmp_path):
    found = results(build("upworthy", tmp_path))
    (fit,) = found["tails"]["fits"]
    assert (fit["n"], fit["verdict"]) == (14_493, "thin")
    assert found["tails"]["decision_priors"]["metric"]["form"]["se_power"]
    assert found["proxy"] is None
    assert found["release"]["backtest"]["rules"]["posterior_mean"]["gain"]["lower"] > 0
