"""A run or a parameter file as an `Analysis`, and its model in ArviZ."""

import json
import shutil
from pathlib import Path

import arviz
import numpy as np
import pandas as pd
import pytest

from abtails import Analysis, InputError, analyse, load, plan, priors
from abtails.stored.run import input_hashes
from tests.advice.weekly import shop, store

RELEASED = Path(__file__).parent


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("history")
    effect = np.random.default_rng(0).standard_t(3, 60) * 2
    pd.DataFrame({"experiment": range(60), "effect": effect, "se": 1.0}).to_csv(folder / "d.csv", index=False)
    (folder / "p.yml").write_text(f"data: {folder / 'd.csv'}\neffects_are: pooled_percent\nseed: 7\n")
    analysis = analyse(folder / "p.yml")
    run = store(analysis)
    manifest = json.loads((run / "manifest.json").read_bytes()) | input_hashes(analysis.params)
    (run / "manifest.json").write_text(json.dumps(manifest))
    return folder, analysis, run


@pytest.fixture
def no_refit(built, monkeypatch):
    monkeypatch.delattr(Analysis, "fit")


def test_a_parameter_file_and_a_run_give_the_same_analysis(built):
    _, analysis, run = built
    assert analysis.params.seed == 7
    assert analyse(run).params == analysis.params
    assert analyse(str(run), seed=8).params == analysis.params.model_copy(update={"seed": 8})
    assert analyse(run, data="newer.csv").params == analysis.params.model_copy(update={"data": "newer.csv"})
    assert len(analyse(run, data=pd.read_csv(analysis.params.data).head(20)).comparisons) == 20
    with pytest.raises(InputError, match="data"):
        analyse(["d.csv"])


def test_a_loaded_run_has_its_figures_with_no_refit(built, no_refit):
    _, analysis, run = built
    loaded = load(run)
    assert vars(loaded.impact.total.delivered) == pytest.approx(vars(analysis.impact.total.delivered))
    pd.testing.assert_frame_equal(loaded.experiments, analysis.experiments)
    pd.testing.assert_frame_equal(plan(loaded), plan(run))
    pd.testing.assert_frame_equal(priors(analysis), priors(run))


def test_a_history_that_has_changed_is_refused_and_a_moved_one_can_be_named(built, no_refit, tmp_path):
    folder, analysis, run = built
    moved = Path(shutil.copy(folder / "d.csv", tmp_path))
    assert load(run, moved).posterior.mean == pytest.approx(analysis.posterior.mean)
    moved.write_text(moved.read_text() + "60,1.0,1.0\n")
    with pytest.raises(InputError, match="has changed"):
        load(run, moved)
    with pytest.raises(InputError, match="is no longer there"):
        load(run, tmp_path / "absent.csv")


def test_a_run_whose_parameters_now_read_the_history_differently_is_refused(built, no_refit, tmp_path):
    file = shutil.copytree(built[2], tmp_path / "run") / "params.yml"
    file.write_text(file.read_text().replace("pooled_percent", "ratio_percent"))
    with pytest.raises(InputError, match="other results than its model was fitted to"):
        load(file.parent)


@pytest.mark.parametrize(("version", "name"), [(2, "small"), (3, "quiet")])
def test_a_run_of_an_earlier_format_loads_with_its_own_posteriors(version, name, no_refit):
    run = RELEASED / f"version_{version}/runs/{name}"
    with pytest.warns(UserWarning, match="can differ from its report"):
        loaded = load(run, run.parents[1] / f"{name}.csv")
    stored = pd.read_csv(run / "impact.csv", dtype={"experiment": str}).set_index("experiment")["posterior_mean"]
    found = loaded.impact_table.set_index("experiment")["posterior_mean"]
    assert found.loc[stored.index.unique()].to_numpy() == pytest.approx(stored.to_numpy(), rel=1e-4, abs=1e-5)
    assert loaded.applied_rule == loaded.scorer.terms.rule
    assert loaded.to_arviz().posterior["effect"].shape[2] == len(loaded.comparisons)


def test_arviz_gets_the_chains_and_the_names():
    analysis = shop()[1]
    exported, block = analysis.to_arviz(), analysis.model.blocks[0]
    draws = exported.posterior
    assert (draws.sizes["chain"], draws.sizes["draw"]) == (block.chains, len(block.weights) // block.chains)
    assert list(draws["metric"]) == block.metrics
    assert draws["size_share"].sel(chain=1).to_numpy() == pytest.approx(block.weights[1 :: block.chains])
    assert draws["variant"][0].item() == " · ".join(analysis.comparisons.index[0])

    mean, sd = (each(("chain", "draw")).to_numpy() for each in (draws["goal_effect"].mean, draws["goal_effect"].std))
    # The mean of 200 independent draws would be off by 0.07 standard deviations.
    assert np.sqrt(np.mean(((mean - analysis.posterior.mean[:, 0]) / sd) ** 2)) < 0.14
    assert "log_scale[date]" in arviz.summary(exported, var_names=["log_scale"]).index
