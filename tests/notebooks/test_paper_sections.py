"""The papers' sections, which end the chapters on areas, the proxy and release rules."""

from dataclasses import replace

import numpy as np
import pytest

from abtails import Withheld, analyse
from abtails.text import show
from tests.notebooks.harness import run_chapter


@pytest.fixture(scope="module")
def analysis():
    return analyse(simulate={"experiments": 150}, corpora=10, corpus_size=20, sensitivity_corpora=2)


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
        ("areas", "area_tails", "likelihood ratio"),
        ("proxy", "pair", "bivariate"),
        ("release", "study", "Type S error is"),
    ],
)
def test_a_withheld_section_is_left_out_and_the_chapter_goes_on(page, name, part, explanation):
    assert explanation in page(name)
    found = page(name, **{part: Withheld("Not here", "Set `that`")})
    assert found.finding.answer in found
    assert explanation not in found


@pytest.mark.parametrize(
    ("p", "sentence"),
    [(0.04, "large enough gives p = 0.040"), (0.06, "answered above"), (np.nan, "cannot compare the areas")],
)
def test_each_verdict_on_areas(page, analysis, p, sentence):
    areas = analysis.area_tails["revenue"]
    fits = {
        a: replace(areas.fits[a], verdict=v) for a, v in zip(areas.fits, ["fat", "thin", "cannot_tell"], strict=True)
    }
    found = page("areas", area_tails={"revenue": replace(areas, p_value=p, fits=fits)})
    assert sentence in found
    assert "fat in Search. Tails are thin in Checkout. This history cannot tell fat tails from thin in On" in found


@pytest.mark.parametrize(
    ("verdict", "sentence"),
    [
        ("tracks", "conversion tracks revenue. Their true effects correlate by"),
        ("weak", "explains little of what happens to revenue"),
        ("unrelated", "says little or nothing about revenue"),
        ("opposes", "tends to move against revenue"),
        ("tails_differ", "one tail index, and theirs clearly differ"),
        ("no_variation", "or revenue vary no more than their noise explains"),
        ("cannot_tell", "cannot tell how closely conversion tracks revenue"),
    ],
)
def test_each_verdict_on_the_pair(page, analysis, verdict, sentence):
    found = page("proxy", pair=replace(analysis.pair, verdict=verdict))
    assert sentence in found
    assert ("fig-pair-densities" in found) == (verdict != "tails_differ")


def test_a_pair_with_no_estimate_says_why(page, analysis):
    failed = replace(analysis.pair, verdict="cannot_tell", parameters={}, fit=replace(analysis.pair.fit, sound=False))
    assert "failed its checks, so it gives no estimate" in page("proxy", pair=failed)
    assert "true correlation runs from" in page("proxy", pair=replace(failed, fit=None, noise=None, source=None))


@pytest.mark.parametrize(
    ("gains", "source", "sentences"),
    [
        ([0, 1, 2, 3], "pair", ["“Posterior mean” gains most. ", "fit of the proxy and the goal", "In no scenario"]),
        ([3, 3, 0, 0], "tails", ["not clearly more than the next", "goal alone", "overtakes"]),
        ([0, 0, 0, 0], "parameters", ["none of these rules clearly gains", "set by hand"]),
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
