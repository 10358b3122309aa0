import numpy as np
import pandas as pd
import pytest

from abtails import Prior, read_history
from abtails.papers.estimates import Estimates
from abtails.papers.shrinkage import Form, choose_form, fit_shrinkage
from abtails.parameters.load import read_file
from tests.support import ROOT, estimates, real, real_file


@pytest.mark.parametrize(
    ("prior", "form"),
    [
        (Prior(0.0, 1.5, 3.0), Form()),
        (Prior(0.0, 1.5, 3.0, se_power=1.0), Form(se_power=True)),
        (Prior(0.0, 1.0, 20.0, loss_scale=3.0, loss_alpha=1.5), Form(two_sided=True)),
    ],
)
def test_the_true_form_is_chosen_and_its_intervals_cover(prior, form, rng):
    data, true = estimates(prior, 2000, rng, spread=0.6)
    assert choose_form(data, rng)[0] == form
    fit = fit_shrinkage(data, form, rng)
    effect, se, true = data.effect[:500], data.se[:500], true[:500]
    lower, upper = fit.intervals(effect, se, fit.posterior(effect, se))
    assert np.mean((lower < true) & (true < upper)) == pytest.approx(0.95, abs=4 * np.sqrt(0.95 * 0.05 / 500))


def test_upworthys_winners_shrink_to_what_the_other_half_of_the_traffic_measures(rng):
    columns = read_file(ROOT / "params/upworthy.yml")["columns"]
    arms = pd.read_csv(real_file("upworthy"), usecols=list(columns.values()))
    sound = real("upworthy").table.query("excluded_by == ''")["experiment"]
    arms = arms[arms["clickability_test_id"].isin(sound)]
    shrunk, measured = [], []
    for _ in range(10):
        views = arms["impressions"] // 2
        clicks = rng.hypergeometric(arms["clicks"], arms["impressions"] - arms["clicks"], views)
        first, second = (
            read_history(arms.assign(impressions=n, clicks=k), columns=columns, split_check="none")
            for n, k in ((views, clicks), (arms["impressions"] - views, arms["clicks"] - clicks))
        )
        first = first[first["excluded_by"] == ""]
        data = Estimates.from_rows(first)
        prior = fit_shrinkage(data, choose_form(data, rng)[0], rng)
        won = (
            first[first["effect"] / first["se"] > 1.96]
            .merge(second, on=["experiment", "variant"])
            .dropna(subset="effect_y")
        )
        shrunk.append(prior.posterior(won["effect_x"].to_numpy(), won["se_x"].to_numpy()).mean.mean())
        measured.append(won["effect_y"].mean())
    assert np.mean(shrunk) == pytest.approx(np.mean(measured), rel=0.08)
