"""A user's whole path, on a history whose every name would do harm if it were not kept as text."""

import io
import json
import os
import re
import shutil
import subprocess

import numpy as np
import openpyxl
import pandas as pd
import pytest
import yaml
from bs4 import BeautifulSoup
from pypdf import PdfReader

from abtails import InputError, Prior, score
from abtails.report.stored import Run
from abtails.simulate.history import Area, Metric, Recipe, simulate_history
from tests.support import QUICK, ROOT, abtails, report, results

GOAL, PROXY, RIVAL = "$a$ | b", "{{< env HOME >}}", "<script>alert(1)</script>"
AREAS = ["{{< include x >}}", "@fig-x", "=1+1", "Café 検索", "NA"]
DATA = "données = 1 {a}/my history.csv"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder, prior = tmp_path_factory.mktemp("é a=b {c}"), Prior(0.0, 1.0, 2.0)
    recipe = Recipe(
        experiments=150,
        goal=Metric(GOAL, prior, 1.0),
        se_spread=0.3,
        proxy=Metric(PROXY, prior, 0.3),
        true_corr=0.9,
        noise_corr=0.2,
        others=(Metric(RIVAL, prior, 1.0),),
        areas=tuple(Area(name, 1.0, prior) for name in AREAS),
        missing_goal=0.1,
    )
    rows = simulate_history(recipe, np.random.default_rng(0))
    rows = rows.assign(experiment=rows["experiment"].str.replace("sim-", "058"), variant="=cmd|<b>")
    (folder / DATA).parent.mkdir()
    rows[["experiment", "variant", "metric", "area", "effect", "se"]].to_csv(folder / DATA, index=False)
    params = {"data": DATA, "title": RIVAL, "source": AREAS[0], "goal": GOAL, "proxy": [PROXY, RIVAL]}
    (folder / "p.yml").write_text(yaml.safe_dump(params | {"noise_correlation": {PROXY: 0.2, RIVAL: 0.0}}))
    return folder


@pytest.fixture(scope="module")
def run(folder):
    return report("p.yml", *QUICK, cwd=folder)


def test_names_stay_text_in_both_formats_and_no_path_shows(run, folder):
    html = (run / "report.html").read_text("utf-8")
    pdf = "".join(page.extract_text() for page in PdfReader(run / "report.pdf").pages)
    for text in BeautifulSoup(html, "html.parser").body.get_text(), pdf:
        for name in GOAL, PROXY, RIVAL, *AREAS[:3], "Café", "=cmd|<b>":
            assert "".join(name.split()) in "".join(text.split())
    assert "検索" in html
    for hidden in RIVAL, str(folder), str(ROOT), "données":
        assert hidden not in html


def test_the_page_asks_the_network_for_nothing(run, tmp_path):
    browser = shutil.which("chromium") or pytest.skip("Chromium is not on the PATH")
    flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking"
    flags += " --disable-component-update --disable-sync --dump-dom" + " --no-sandbox" * (os.geteuid() == 0)
    # A policy that forbids every request makes the browser report each one that the page attempts.
    policy = "default-src data: blob: 'unsafe-inline' 'unsafe-eval'"
    watch = (
        f'<head><meta http-equiv="Content-Security-Policy" content="{policy}"><script>'
        "addEventListener('securitypolicyviolation', e => document.documentElement.dataset.asked += ' ' + e.blockedURI)"
        "</script>"
    )

    def asked(html):
        (tmp_path / "page.html").write_text(html.replace("<head>", watch, 1), "utf-8")
        command = [browser, *flags.split(), "--virtual-time-budget=3000", f"--user-data-dir={tmp_path / 'profile'}"]
        dom = subprocess.run([*command, tmp_path / "page.html"], capture_output=True, text=True, timeout=120).stdout
        assert "What the history shows" in dom
        return re.findall('data-asked="(.*?)"', dom)

    html = (run / "report.html").read_text("utf-8")
    assert asked(html) == []
    assert asked(html + '<img src="elsewhere.png">') != []


def test_the_folder_holds_what_the_design_promises(run):
    found, table = results(run), pd.read_csv(run / "experiments.csv", dtype=str, keep_default_na=False)
    assert {"params.yml", "manifest.json", "proxy.csv", "audit.xlsx", "notebooks"} <= {p.name for p in run.iterdir()}
    assert not any(path.read_bytes().startswith(b"\x80") for path in run.rglob("*.*"))  # No pickle.
    assert (table["experiment"][0], table["variant"][0]) == ("058001", "'=cmd|<b>")
    assert {fit["area"] for fit in found["areas"]["fits"]} == set(AREAS)
    assert found["proxy"]["parameters"]["true_corr"].keys() == {"mean", "lower", "upper"}
    assert [each["proxy"] for each in found["proxy"]["candidates"]] == [PROXY, RIVAL]
    assert (found["proxy"]["verdict"], found["proxy"]["missing_goal"]) == ("tracks", 15)
    assert found["release"]["simulation"]["experiments"] == 10 * 100
    assert pd.read_csv(run / "proxy.csv")["goal_posterior_mean"].count() == 150


@pytest.mark.slow
def test_a_rerun_from_the_stored_parameters_in_other_units_and_order_agrees(run, folder):
    rows = pd.read_csv(folder / DATA, dtype={"experiment": str}, keep_default_na=False)[::-1]
    rows.assign(effect=rows["effect"] * 1e-8, se=rows["se"] * 1e-8).to_parquet(folder / "tiny.parquet")
    again = report(
        run / "params.yml", "--set", "data=tiny.parquet", "--only", "release", "--format", "none", cwd=folder
    )

    def free_of_units(found):
        rules = found["release"]["simulation"]["rules"].values()
        return [
            *(fit["alpha"] for fit in found["tails"]["fits"]),
            *found["proxy"]["parameters"]["true_corr"].values(),
            *found["release"]["history"]["released"].values(),
            *(rule["release_rate"] for rule in rules),
        ]

    assert free_of_units(results(again)) == pytest.approx(free_of_units(results(run)), rel=1e-5)


def test_the_same_inputs_give_the_same_results_with_any_number_of_workers(run, folder):
    again = report("p.yml", *QUICK, "--set", "workers=1", "--format", "none", cwd=folder)
    assert (again / "results.json").read_bytes() == (run / "results.json").read_bytes()


def test_a_filled_in_worksheet_changes_the_weights_and_the_summary_says_so(run, folder):
    book = openpyxl.load_workbook(run / "audit.xlsx")
    rows = list(book["Audit"].iter_rows(min_row=2))
    for k, row in enumerate(rows):
        row[6].value = int(k >= 2)
    book.save(folder / "checked.xlsx")
    saved = (folder / "checked.xlsx").read_bytes()
    settings = "--set", "audit.worksheet=checked.xlsx", "--set", f"previous={run.relative_to(folder)}"
    after = report(
        "p.yml",
        *QUICK,
        *settings,
        "--set",
        "proxy=null",
        "--set",
        "noise_correlation=null",
        "--format",
        "none",
        cwd=folder,
    )
    table = pd.read_csv(after / "experiments.csv", dtype={"experiment": str})
    assert set(table.loc[table["weight"] == 0, "experiment"]) == {row[0].value for row in rows[:2]}
    assert {"figure": "Comparisons audited", "before": 0, "now": len(rows)} in results(after)["summary"]["changes"]
    assert (folder / "checked.xlsx").read_bytes() == saved


def test_a_new_experiment_is_judged_without_its_goal(run, folder):
    pd.DataFrame({"experiment": ["up", "down"], "metric": PROXY, "effect": [4, -4], "se": 0.3}).to_csv(
        folder / "new.csv"
    )
    scored = pd.read_csv(io.StringIO(abtails("score", run, folder / "new.csv").stdout))
    goal = scored[scored["metric"] == GOAL].set_index("experiment")
    assert goal["prob_positive"]["down"] < 0.1 < 0.9 < goal["prob_positive"]["up"]
    assert goal["release_posterior_mean"].to_dict() == {"up": True, "down": False}
    assert goal["release_goal_significant"].isna().all()
    with pytest.raises(InputError, match="Spell them alike"):
        score(run, pd.DataFrame({"experiment": "a", "metric": [PROXY, GOAL.upper()], "effect": 1, "se": 1}))
    with pytest.raises(InputError, match="The run knows the metrics"):
        score(run, pd.DataFrame({"experiment": ["a"], "metric": "other", "effect": 1, "se": 1}))


def test_a_run_from_a_later_release_is_refused(tmp_path):
    (tmp_path / "manifest.json").write_text(json.dumps({"format_version": 2}))
    with pytest.raises(InputError, match="Upgrade abtails"):
        Run.open(tmp_path)
