from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from abtails import Prior, Withheld, analyse, fit_tails, form
from abtails.analysis import Analysis
from abtails.parameters.load import read_file, validate
from tests.support import ROOT, estimates, frame
from validation.paper import WORLD

FAT, QUICK = Prior(0.0, 1.0, 1.2), {"corpora": 4, "sensitivity_corpora": 0}
LINKED = replace(WORLD, truths=np.array([[2.0, 1.0, 0.8, 4.0, 0.0, 0.0]]))


def export(prior, count, rng, *, aa=()):
    """A history of one metric, followed by A/A tests with these z-scores."""
    data = estimates(prior, count, rng)[0]
    rows = {"effect": [*data.effect, *aa], "se": [*data.se, *np.ones(len(aa))]}
    return pd.DataFrame(rows).reset_index(names="experiment").eval(f"aa = experiment >= {count}")


@pytest.mark.parametrize(
    ("prior", "count", "verdict"),
    [
        (FAT, 600, "fat"),
        (Prior(0.0, 1.0, np.inf, loss_scale=1.0, loss_alpha=0.9), 1500, "fat_losses"),
        (Prior(0.0, 1.0, 0.9, loss_scale=1.0, loss_alpha=np.inf), 1500, "fat"),
        (Prior(0.0, 3.0, np.inf), 600, "thin"),
        (FAT, 19, "too_few"),
    ],
)
def test_the_verdict_on_tails(prior, count, verdict, rng):
    assert analyse(export(prior, count, rng), effects_are="difference").tails.verdict == verdict


def test_aa_tests_widen_the_errors_and_the_interval_spans_their_range(rng):
    rows = export(FAT, 600, rng, aa=[1.5, -1.5] * 20)
    analysis, tests = analyse(rows), rows[:600]
    factor = analysis.audit.error_factors["metric"]
    fits = [fit_tails(tests["effect"], tests["se"] * x) for x in (1.5, factor.lower, factor.upper)]
    ends = [end for fit in fits for end in fit.alpha_interval]
    assert analysis.tails.fit.scale == pytest.approx(fits[0].scale)
    assert analysis.tails.fit.alpha_interval == pytest.approx((min(ends), max(ends)))


def test_a_verdict_that_larger_errors_would_undo_is_not_given(rng):
    rows = export(Prior(0.0, 1.5, np.inf), 2000, rng, aa=[1.3, -1.3] * 3)
    assert analyse(rows[:2000]).tails.verdict == "thin"
    found = analyse(rows).tails
    assert (found.verdict, found.fit.verdict) == ("uncertain_errors", "cannot_tell")


def test_an_export_of_winners_gets_no_verdict_anywhere(rng):
    pairs = LINKED.corpus(2000, rng)[0]
    pairs = pairs[pairs.goal / pairs.goal_se > 2]
    rows = frame(pairs, area="a", score=rng.standard_normal(len(pairs)))
    analysis = analyse(rows, goal="g", proxy="p", offline_scores=["score"])
    assert (analysis.tails.verdict, analysis.tails.fit.verdict) == ("withheld", "cannot_tell")
    parts = analysis.area_tails, analysis.pair, analysis.triage, analysis.study
    assert set(parts) == {analysis.audit.obstacles["g"]}


def test_a_metric_with_no_row_left_is_too_few(rng):
    rows = frame(LINKED.corpus(30, rng)[0], area="a")
    analysis = analyse(rows.assign(se=rows["se"].where(rows["metric"] == "p", 0.0)), goal="g", proxy="p")
    assert analysis.tails.verdict == "too_few"
    assert all(isinstance(part, Withheld) for part in (analysis.area_tails, analysis.pair, analysis.study))


def test_without_the_noise_a_verdict_must_hold_across_its_range(rng):
    rows = frame(WORLD.corpus(1000, rng)[0])
    known = analyse(rows, goal="g", proxy="p", noise_correlation=0.9).pair
    unknown = analyse(rows, goal="g", proxy="p").pair
    assert known.verdict in ("unrelated", "opposes")
    assert (unknown.verdict, unknown.parameters, unknown.across[0.0].sign) == ("cannot_tell", {}, 1)


def test_a_file_of_noise_correlations_is_as_good_as_a_number(rng, tmp_path):
    (tmp_path / "noise.csv").write_text("metric,p,g\np,1,0.9\ng,0.9,1\n")
    rows = frame(LINKED.corpus(200, rng)[0])
    by_file, by_number = (
        analyse(rows, goal="g", proxy="p", noise_correlation=x, **QUICK) for x in (str(tmp_path / "noise.csv"), 0.9)
    )
    assert by_file.pair.parameters == by_number.pair.parameters
    assert (by_file.pair.verdict, by_file.measured_noise("p").source) == ("tracks", "matrix")
    assert (by_file.study.source, len(by_file.study.main.rules)) == ("pair", 4)


def test_the_study_falls_back_on_the_goal_alone_and_is_capped(rng):
    rows = export(FAT, 200, rng)
    study = analyse(rows, **QUICK).study
    assert (study.source, len(study.main.rules), study.scenarios) == ("tails", 3, {})
    assert study.cap == pytest.approx(rows["effect"].abs().max(), rel=0.05)
    assert (
        "needs a fit of the goal's tails"
        in analyse(rows.assign(effect=rows["se"] * np.resize([1, -1], 200))).study.reason
    )


def test_every_part_is_the_same_after_storing(tmp_path):
    published = read_file(ROOT / "params/fat-tails.yml")["published"]
    params = validate(
        {"simulate": {"experiments": 120}, "corpora": 4, "sensitivity_corpora": 2, "published": published}
    )
    direct, stored = Analysis(params), Analysis(params, tmp_path)
    for name in "tails", "area_tails", "pair", "triage", "study", "reproduction":
        one, other = getattr(direct, name), getattr(stored, name)
        assert type(one) is type(other) is not Withheld
        assert form.dump(one) == form.dump(other), name
