"""The weekly commands on runs of stored format 1."""

import io
import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

from abtails import InputError, plan, priors, score
from abtails.cli import main

RELEASED = Path(__file__).parent / "version_1"


@pytest.fixture
def changed(tmp_path):
    def make(change):
        run = shutil.copytree(RELEASED / "runs/proxy", tmp_path / "run")
        stored = json.loads((run / "models.json").read_bytes())
        change(stored)
        (run / "models.json").write_text(json.dumps(stored))
        return run

    return make


@pytest.mark.parametrize("name", ["proxy", "sides"])
def test_score_prints_what_that_release_printed(name, capsys):
    assert main(["score", str(RELEASED / "runs" / name), str(RELEASED / f"{name}_new.csv")]) == 0
    now, then = pd.read_csv(io.StringIO(capsys.readouterr().out)), pd.read_csv(RELEASED / f"{name}_scored.csv")
    pd.testing.assert_frame_equal(now.iloc[:, : then.shape[1]], then, rtol=1e-9, atol=1e-12)
    assert set(now["decision"]) == {"cannot_tell"}
    assert now["reason"].str.contains("Build the report again").all()


def test_a_proxy_that_did_not_help_predicts_the_goal_and_decides_nothing(changed):
    scored = score(changed(lambda stored: stored["joint"].update(helps=False)), RELEASED / "proxy_new.csv")
    goal, then = scored.query("metric == 'revenue'"), pd.read_csv(RELEASED / "proxy_scored.csv")
    assert goal["goal_posterior_mean"].tolist() == pytest.approx(then.loc[goal.index, "posterior_mean"].tolist())
    assert goal["release_posterior_mean"].isna().tolist() == goal["effect"].isna().tolist()
    assert set(goal["posterior_rules_use"]) == {"goal alone"}


def test_with_no_pair_fit_an_absent_goal_gets_no_row(changed):
    scored = score(changed(lambda stored: stored.update(joint=None)), RELEASED / "proxy_new.csv")
    assert len(scored) == len(pd.read_csv(RELEASED / "proxy_new.csv"))


def test_a_damaged_draw_is_named(changed):
    with pytest.raises(InputError, match="damaged"):
        score(changed(lambda stored: stored["priors"]["orders"]["draws"][0].pop("scale")), RELEASED / "proxy_new.csv")


@pytest.mark.parametrize("command", [plan, priors])
def test_the_newer_commands_say_to_rebuild(command):
    with pytest.raises(InputError, match=r"earlier abtails.*Build the report again"):
        command(RELEASED / "runs/proxy")


def test_a_run_with_no_model_says_so():
    with pytest.raises(InputError, match="fitted no model"):
        score(RELEASED / "runs/audited", RELEASED / "proxy_new.csv")
