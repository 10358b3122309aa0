"""A user's whole path, on a history whose every name would do harm if it were not kept as text."""

import io
import re

import numpy as np
import openpyxl
import pandas as pd
import pytest
import yaml
from bs4 import BeautifulSoup
from pypdf import PdfReader

from abtails import analyse
from abtails.parameters.simulation import Simulation
from abtails.simulators.history import simulate_history
from abtails.stored.run import read_parameters
from tests.notebooks.harness import results_of, run_chapters
from tests.report.agreement import assert_one_posterior
from tests.report.browser import chromium
from tests.support import ROOT, abtails, report, results

GOAL, PROXY, RIVAL = "$a$ | b", "{{< env HOME >}}", "<script>alert(1)</script>"
AREAS = ["{{< include x >}}", "@fig-x", "=1+1", "Café 検索", "NA"]
DATA = "données = 1 {a}/my history.csv"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder, law = tmp_path_factory.mktemp("é a=b {c}"), {"scale": 1.0, "alpha": 2.0, "se": 1.0}
    recipe = Simulation(
        experiments=150,
        goal=law | {"name": GOAL},
        se_spread=0.3,
        proxy={"name": PROXY, "location": 0.0, "scale": 1.0, "se": 0.3, "true_corr": 0.9, "noise_corr": 0.2},
        other_metrics=[law | {"name": RIVAL}],
        areas=[{"name": name, "size": 1.0} for name in AREAS],
        split_faults=0.0,
        missing_goal=0.1,
        offline_scores=0,
    )
    rows, _ = simulate_history(recipe, np.random.default_rng(0))
    rows = rows.assign(experiment=rows["experiment"].str.replace("sim-", "058"), variant="=cmd|<b>")
    (folder / DATA).parent.mkdir()
    rows[["experiment", "variant", "metric", "area", "effect", "se"]].to_csv(folder / DATA, index=False)
    params = {"data": DATA, "title": RIVAL, "source": AREAS[0], "goal": GOAL, "proxy": [PROXY, RIVAL]}
    params |= {"corpora": 10, "sensitivity_corpora": 2, "workers": 2}
    (folder / "p.yml").write_text(yaml.safe_dump(params | {"noise_correlation": {PROXY: 0.2, RIVAL: 0.0}}))
    return folder


@pytest.fixture(scope="module")
def run(folder):
    return report("p.yml", cwd=folder)


def again(run, **changes):
    """The analysis of a run's stored parameters."""
    return analyse(**read_parameters(run / "params.yml") | changes)


def test_names_stay_text_in_both_formats_and_no_path_shows(run, folder):
    html = (run / "report.html").read_text("utf-8")
    pdf = "".join(page.extract_text() for page in PdfReader(run / "report.pdf").pages)
    pdf = pdf.replace("\N{SOFT HYPHEN}", "-")  # The font has one glyph for both.
    for text in BeautifulSoup(html, "html.parser").body.get_text(), pdf:
        for name in GOAL, PROXY, RIVAL, *AREAS[:3], "Café":
            assert "".join(name.split()) in "".join(text.split())
    assert "検索" in html
    assert "検索" in pdf
    for hidden in RIVAL, str(folder), str(ROOT), "données":
        assert hidden not in html


def test_the_whole_page_fits_a_phone_and_asks_the_network_for_nothing(run, tmp_path):
    with chromium(tmp_path) as tab:
        tab.open(run / "report.html", 390)
        tab.until("document.querySelector('td.is-name')")
        assert tab.value("document.documentElement.scrollWidth") == 390
        targets = tab.value("[...document.querySelectorAll('a[href^=\"#\"]')].map(a => a.hash.slice(1))")
        assert set(targets) <= set(tab.value("[...document.querySelectorAll('[id]')].map(e => e.id)"))
        assert tab.requests() == []


def test_the_folder_holds_what_the_design_promises(run):
    found, table = results(run), pd.read_csv(run / "experiments.csv", dtype=str, keep_default_na=False)
    assert {"params.yml", "manifest.json", "models.json", "audit.xlsx", "notebooks"} <= {p.name for p in run.iterdir()}
    assert not any(path.read_bytes().startswith(b"\x80") for path in run.rglob("*.*"))  # No pickle.
    assert (table["experiment"][0], table["variant"][0]) == ("058001", "'=cmd|<b>")
    assert {fit["area"] for fit in found["areas"]["fits"]} == set(AREAS)
    assert found["proxy"]["parameters"]["true_corr"].keys() == {"mean", "lower", "upper"}
    assert [each["metric"] for each in found["proxy"]["ranking"]["candidates"]] == [PROXY, RIVAL]
    assert (found["proxy"]["verdict"], found["proxy"]["missing_goal"]) == ("tracks", 15)
    assert found["release"]["simulation"]["experiments"] == 10 * 100
    assert pd.read_csv(run / "proxy.csv")["goal_posterior_mean"].count() == 150


def test_there_is_one_posterior_everywhere(run, folder):
    assert_one_posterior(run, folder / DATA, GOAL, PROXY)


@pytest.mark.slow
@pytest.mark.usefixtures("settled")
def test_plain_python_with_one_worker_gets_the_very_results_of_a_run_with_two(run):
    assert results_of(run_chapters(again(run, workers=1))) == results(run)


@pytest.mark.slow
def test_other_units_and_another_order_of_rows_change_nothing(run, folder):
    rows = pd.read_csv(folder / DATA, dtype={"experiment": str}, keep_default_na=False)[::-1]
    rows.assign(effect=rows["effect"] * 1e-8, se=rows["se"] * 1e-8).to_parquet(folder / "tiny.parquet")
    tiny = again(run, data=str(folder / "tiny.parquet"))

    def free_of_units(found):
        rules = found["release"]["simulation"]["rules"].values()
        return [
            *(fit["alpha"] for fit in found["tails"]["fits"]),
            *found["proxy"]["parameters"]["true_corr"].values(),
            *(rule["release_rate"] for rule in rules),
        ]

    found = results_of(run_chapters(tiny, "tails", "proxy", "release"))
    assert free_of_units(found) == pytest.approx(free_of_units(results(run)), rel=1e-5)
    # Rounding may send the sampler another way.
    stored = pd.read_csv(run / "impact.csv")["prob_positive"].to_numpy()
    assert tiny.impact_table["prob_positive"].to_numpy() == pytest.approx(stored, abs=0.05)


def test_a_filled_in_worksheet_changes_the_weights_and_the_summary_says_so(run, folder):
    book = openpyxl.load_workbook(run / "audit.xlsx")
    rows = list(book["Audit"].iter_rows(min_row=2))
    for k, row in enumerate(rows):
        row[6].value = int(k >= 2)
    book.save(folder / "checked.xlsx")
    saved = (folder / "checked.xlsx").read_bytes()
    after = again(run, audit={"worksheet": str(folder / "checked.xlsx")}, previous=str(run))
    table, changes = after.experiments_unfitted, results_of(run_chapters(after, "audit"))["summary"]["changes"]
    assert set(table.loc[table["weight"] == 0, "experiment"]) == {row[0].value for row in rows[:2]}
    assert (0, len(rows)) in [(each["before"], each["now"]) for each in changes if "audited" in each["figure"]]
    assert (folder / "checked.xlsx").read_bytes() == saved


def test_a_new_experiment_is_judged_without_its_goal(run, folder):
    new = pd.DataFrame({"experiment": ["up", "down"], "metric": PROXY, "effect": [4, -4], "se": 0.3})
    new.to_csv(folder / "new.csv")
    scored = pd.read_csv(io.StringIO(abtails("score", run, folder / "new.csv").stdout))
    goal = scored[scored["metric"] == GOAL].set_index("experiment")
    assert goal["prob_positive"]["down"] < 0.1 < 0.9 < goal["prob_positive"]["up"]
    assert goal["release_posterior_mean"].to_dict() == {"up": True, "down": False}
    assert goal["release_goal_significant"].isna().all()


def test_a_phones_first_screen_has_the_first_action_and_its_gain(run, tmp_path):
    with chromium(tmp_path) as tab:
        tab.open(run / "report.html", 390, 720)
        gain, risk = "document.querySelector('#what-to-do li em')", "document.querySelectorAll('#what-to-do li em')[1]"
        assert tab.value(f"{gain}.textContent") == "Gain:"
        assert tab.value(f"{risk}.getBoundingClientRect().top") <= 720


def test_the_decisions_come_first_and_a_chapter_with_no_data_is_a_line_in_the_notes(run):
    html = (run / "report.html").read_text("utf-8")
    shown = re.findall(r'<section id="sec-(\w+)"', html)
    assert shown == [
        "summary",
        "impact",
        "release",
        "proxy",
        "planning",
        "areas",
        "audit",
        "fit",
        "tails",
        "experiments",
    ]
    assert "whether effects fade" in html.partition('id="appendix-notes"')[2]
