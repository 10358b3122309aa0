"""The weekly commands on a run of stored format 3."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

from abtails import score

pytestmark = pytest.mark.filterwarnings("ignore:This run was made by an earlier")
RELEASED = Path(__file__).parent / "version_3"
RUN, NEW = RELEASED / "runs/quiet", pd.read_csv(RELEASED / "quiet_new.csv")


def test_no_measured_breach_ships_and_no_plainly_harmful_test_runs_on():
    with pytest.warns(UserWarning, match="Build the report again"):
        decisions = score(RUN, NEW).groupby("experiment")["decision"].first()
    assert decisions["clear win"] == "ship"
    assert set(decisions.drop(["clear win", "slight win"])) == {"do_not_ship"}


def test_where_the_units_were_never_stated_any_significant_harm_fails_a_guardrail(tmp_path):
    new = pd.DataFrame({"experiment": "a", "metric": ["orders", "crashes"], "effect": [8.0, 2.5], "se": [1.0, 1.0]})
    assert set(score(RUN, new)["decision"]) == {"ship"}

    run = shutil.copytree(RUN, tmp_path / "run")
    stored = json.loads((run / "models.json").read_bytes())
    stored["terms"]["percent"] = False
    (run / "models.json").write_text(json.dumps(stored))
    scored = score(run, new)
    assert set(scored["decision"]) == {"do_not_ship"}
    assert scored["reason"].str.contains("does not know the units of its tolerance").all()
