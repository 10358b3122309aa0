"""The papers' sections, which end the chapters on areas, the proxy and release rules."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from abtails import Withheld, analyse
from abtails.text import show
from tests.notebooks.harness import run_chapter


@pytest.fixture(scope="module")
def analysis():
    return analyse(simulate={"experiments": 150}, corpora=10, corpus_size=20, sensitivity_corpora=2, paper_tables=True)


@pytest.fixture
def page(analysis, monkeypatch):
    """The prose of a chapter with some parts replaced. Its figures are named, but not rendered."""
    monkeypatch.setattr(show, "figure", lambda _, *, label, **__: show.say(f"fig-{label}"))

    def run(name, **parts):
        for part, value in parts.items():
            monkeypatch.setitem(vars(analysis), part, value)
        return run_chapter(name, analysis)

    return run


@pytest.mark.parametrize(
    ("name", "part", "explanation"),
    [
        ("areas", "area_tails", "gets its own fit"),
        ("proxy", "pair", "A simpler model fits"),
        ("release", "study", "The simulation draws"),
    ],
)
def test_a_withheld_section_is_left_out_and_the_chapter_goes_on(page, name, part, explanation):
    assert explanation in page(name)
    found = page(name, **{part: Withheld("Not here", "Set `that`")})
    assert found.finding.answer in found
    assert explanation not in found


@pytest.mark.parametrize(
    ("p", "sentence"),
    [
        (0.04, "differ in their centre, spread or tails (p = 0.040)"),
        (0.06, "do not clearly differ (p = 0.060)"),
        (np.nan, "Comparing tails takes two areas"),
    ],
)
def test_each_verdict_on_areas(page, analysis, p, sentence):
    areas = analysis.area_tails["revenue"]
    fits = {
        a: replace(areas.fits[a], verdict=v) for a, v in zip(areas.fits, ["fat", "thin", "cannot_tell"], strict=True)
    }
    found = page("areas", area_tails={"revenue": replace(areas, p_value=p, fits=fits)})
    assert sentence in found
    assert bool(re.search(r"(?m)^\| Checkout \|.* thin \|$", found)) == (p > 0)


@pytest.mark.parametrize(
    ("verdict", "sentence"),
    [
        ("tracks", "conversion tracks revenue. The correlation of their true effects is"),
        ("weak", "explains little of what happens to revenue"),
        ("unrelated", "says little or nothing about revenue"),
        ("opposes", "tends to move against revenue"),
        ("tails_differ", "equally fat tails and theirs differ"),
        ("no_variation", "or revenue are too noisy"),
        ("cannot_tell", "cannot tell how closely conversion tracks revenue"),
    ],
)
def test_each_verdict_on_the_pair(page, analysis, verdict, sentence):
    found = page("proxy", pair=replace(analysis.pair, verdict=verdict))
    assert sentence in found


def test_a_pair_with_no_estimate_says_why(page, analysis):
    failed = replace(analysis.pair, verdict="cannot_tell", parameters={}, fit=replace(analysis.pair.fit, sound=False))
    assert "failed its checks, so it gives no estimate" in page("proxy", pair=failed)
    assert "true effects could be from" in page("proxy", pair=replace(failed, fit=None, noise=None, source=None))


@pytest.mark.parametrize(
    ("gains", "source", "sentences"),
    [
        ([0, 1, 2, 3], "pair", ["likely effect is positive gains most. ", "on the proxy and the goal like"]),
        ([3, 3, 0, 0], "tails", ["but only narrowly", "effects on revenue like", "ranking changes in 1 of 1"]),
        ([0, 0, 0, 0], "parameters", ["None of the simple rules", "set in the parameters"]),
    ],
)
def test_each_verdict_on_the_study(page, analysis, gains, source, sentences):
    def gaining(amounts):
        tallies = analysis.study.main.tallies.copy()
        tallies[:, :4, 1] = amounts
        return replace(analysis.study.main, tallies=tallies)

    study = replace(analysis.study, source=source, main=gaining(gains), scenarios={"skewed": gaining([0, 1, 2, 3])})
    found = page("release", study=study)
    for sentence in sentences:
        assert sentence in found
    assert found.finding.results["simulation"]["rules"]["posterior_mean"]["cte"] == 10 * gains[3]


def test_the_papers_own_tables_come_only_on_request(analysis):
    page = run_chapter("papers", analysis)
    for label in "tbl-tail-parameters", "tbl-area-parameters", "tbl-triage", "fig-pair-densities", "tbl-study-rules":
        assert f"#{label}" in page
    by_default = run_chapter("papers", analyse(simulate={"experiments": 150}))
    assert (by_default.finding.results, by_default.images) == (None, {})
    assert "`paper_tables: true`" in by_default.finding.answer


def test_the_audits_figures_come_with_its_answers(rng):
    rows = pd.DataFrame({"experiment": range(30), "effect": rng.standard_t(2, 30), "se": 1.0})
    rows["valid_prob"] = 1.0 * (rows["effect"].abs() < 1)
    page = run_chapter(
        "papers", analyse(rows, audit={"weights": "appendix"}, paper_tables=True, corpora=2, sensitivity_corpora=0)
    )
    assert all(label in page for label in ("#tbl-validity", "#fig-validity", "#fig-lasso"))
