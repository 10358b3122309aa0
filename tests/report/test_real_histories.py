"""Whole reports on the two public histories."""

import re

import pandas as pd
import pytest
from pypdf import PdfReader

from tests.report.agreement import assert_one_posterior
from tests.support import QUICK, ROOT, real_file, report, results

pytestmark = pytest.mark.slow


def build(name, folder):
    run = report(ROOT / f"params/{name}.yml", "--set", f"data={real_file(name)}", *QUICK, cwd=folder)
    pages = [page.extract_text() for page in PdfReader(run / "report.pdf").pages]
    for text in (
        "\n".join(pages),
        re.sub(r"<(script|style).*?</\1>|<.*?>", "", (run / "report.html").read_text("utf-8"), flags=re.S),
    ):
        assert run.name in text
        assert not re.findall(r"\b(?:nan|inf|np\.\w+|None(?! was| in the))\b|\?@|:::|Simulated data", text)
    assert pages[1].startswith("Contents")  # The summary is one page.
    assert pages[2].rstrip().endswith(" 3")  # Its number.
    return run


@pytest.fixture(scope="module")
def asos(tmp_path_factory):
    return build("asos", tmp_path_factory.mktemp("asos"))


def test_asos_states_the_reference_fit_and_its_assumption(asos):
    found = results(asos)
    assert {f["metric"]: f["alpha"] for f in found["tails"]["fits"]} == pytest.approx(
        {"1": 1.03076, "2": 1.13402, "3": 1.30139, "4": 1.42054}, rel=0.005
    )
    assert found["proxy"]["noise_source"] == "nested"
    assert "the goal is zero for exactly those users" in (asos / "report.html").read_text("utf-8")
    assert found["areas"] is found["triage"] is None


def test_asos_gets_finite_and_sensible_planning_advice(asos):
    plan, effects = results(asos)["planning"], pd.read_csv(asos / "experiments.csv").query("metric == 4")["effect"]
    assert plan["cap"] <= effects.abs().max()
    assert 0 < plan["value"]["lower"] < plan["value"]["upper"] < effects.abs().mean()
    assert abs(plan["bar_z"]["mean"]) < 1
    assert 0 < plan["twice_the_ideas"]["lower"] < plan["twice_the_ideas"]["upper"] < 1


def test_asos_has_one_posterior_everywhere(asos):
    assert_one_posterior(asos, real_file("asos"), goal="4", proxy="1")


def test_upworthy(tmp_path):
    found = results(build("upworthy", tmp_path))
    (fit,) = found["tails"]["fits"]
    assert (fit["n"], fit["verdict"]) == (14_493, "thin")
    assert found["proxy"] is None
    assert found["release"]["backtest"]["rules"]["posterior_mean"]["gain"]["lower"] > 0
