"""The normal priors for platforms."""

import io

import pandas as pd
import pytest

from abtails import InputError, priors
from abtails.cli import main
from tests.advice.weekly import normal_world, shop


def over_control(pooled):
    """A percent lift over the pooled mean, as a platform would show it."""
    return 100 * ((200 + pooled) / (200 - pooled) - 1)


def test_a_normal_world_gets_its_own_prior_as_a_fraction():
    (found,) = priors(normal_world(2000, 0.0, 1.5)[1]).itertuples()
    assert found.mean == pytest.approx(0, abs=0.001)
    assert found.sd == pytest.approx(0.015, rel=0.15)


def test_the_mean_is_in_the_metrics_own_direction():
    (found,) = priors(normal_world(300, 1.0, 1.5, lower_is_better="sales")[1]).itertuples()
    assert found.mean == pytest.approx(0.01, abs=0.003)


@pytest.mark.parametrize(("metric", "side", "sign"), [("conversion", 1, 1), ("ltv_90d", 1, 1), ("refund_rate", -1, -1)])
def test_it_values_significant_results_as_the_model_does(metric, side, sign):
    run = shop()[2]
    mean, sd = 100 * priors(run).set_index("metric").loc[metric, ["mean", "sd"]]
    rows = pd.read_csv(run / "experiments.csv")
    rows = rows[(rows["metric"] == metric) & (side * rows["effect"] / rows["se"] > 1.96)]
    lift, above, model = (
        over_control(sign * rows[c] + d) for c, d in (("effect", 0), ("effect", 0.01), ("posterior_mean", 0))
    )
    se = rows["se"] * (above - lift) / 0.01
    valued = (lift / se**2 + mean / sd**2) / (1 / se**2 + 1 / sd**2)
    assert valued.sum() == pytest.approx(model.sum(), rel=1e-3)


def test_effects_that_are_not_lifts_are_refused():
    with pytest.raises(InputError, match="not known to be lifts"):
        priors(normal_world(20, 0.0, 1.0, effects_are=None)[1])


def test_the_command(capsys, monkeypatch):
    assert main(["priors", str(shop()[2])]) == 0
    assert list(pd.read_csv(io.StringIO(capsys.readouterr().out)))[:3] == ["metric", "mean", "sd"]
    monkeypatch.setattr("sys.stdout.isatty", lambda: True)
    main(["priors", str(shop()[2])])
    out = capsys.readouterr().out
    assert all(word in out for word in ("refund_rate", "GrowthBook", "Statsig", "Eppo"))
