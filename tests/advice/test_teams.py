"""Whether some teams' ideas gain more: their mean effect counts, and its spread does not."""

import numpy as np
import pandas as pd
import pytest

import abtails


def teams_of(rng, means, spreads):
    area = np.repeat(np.arange(len(means)), 100)
    true = rng.normal(np.take(means, area), np.take(spreads, area))
    rows = pd.DataFrame({"experiment": range(area.size), "effect": rng.normal(true, 1.0), "se": 1.0})
    return abtails.analyse(rows.assign(area=np.take(list("abc"), area))).teams


def test_a_team_whose_ideas_gain_more_is_found(rng):
    teams = teams_of(rng, [0.0, 1.5, 0.5], [1.0, 1.0, 1.0])
    assert (teams.verdict, teams.gap.ahead, teams.gap.behind) == ("differ", "b", "a")
    assert teams.gap.size.covers(1.5)
    assert [team.mean_effect.mean for team in teams.teams] == pytest.approx([0.0, 1.5, 0.5], abs=0.4)


def test_a_team_whose_ideas_only_vary_more_is_not(rng):
    teams = teams_of(rng, [0.0, 0.0, 0.0], [0.3, 3.0, 1.0])
    assert teams.verdict == "alike"
    assert teams.gap.size.covers(0.0)
