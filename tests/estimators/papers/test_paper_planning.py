import numpy as np
import pytest
from scipy import stats

from abtails import Prior
from abtails.estimators.effects.ideas import Ideas
from abtails.estimators.tails.planning import ideas_from_prior, largest_supported, paper_figures
from abtails.parameters.load import read_file, validate
from tests.support import ROOT


def test_bings_published_prior_gives_the_reference_figures():
    paper = validate(read_file(ROOT / "params/fat-tails.yml")).published.planning
    ours = paper_figures(Prior(*paper.student_t), sigma=paper.sigma, users=paper.users)
    independent = [0.4720, 0.00579, 0.06599, 0.00547, 2.3907e-3, 0.08586, 0.17053, 0.01289]
    assert list(ours.values()) == pytest.approx(independent, rel=1e-3)
    assert ours.keys() == paper.figures.keys()


@pytest.mark.parametrize("cost", [0.0, 0.4])
def test_a_normal_prior_has_closed_forms(cost):
    ideas = ideas_from_prior(Prior(-0.2, 1.0, np.inf), se=2.0, cap=50.0, cost=cost)
    spread = 1 / np.sqrt(5)  # of the posterior mean
    gap = (-0.2 - cost) / spread
    assert ideas.bar() == pytest.approx((5 * (cost + 0.2) - 0.2) / 2, rel=1e-3)
    assert ideas.value() == pytest.approx(spread * (stats.norm.pdf(gap) + gap * stats.norm.cdf(gap)), rel=2e-3)


def test_a_cap_makes_cauchy_effects_finite_as_simulation_finds(rng):
    ideas = ideas_from_prior(Prior(-0.1, 0.3, 1.0), se=1.0, cap=20.0, cost=0.0)
    true = -0.1 + 0.3 * rng.standard_cauchy(2_000_000)
    true = true[np.abs(true) < 20]
    gain = true * (true + rng.standard_normal(true.size) > ideas.bar())
    assert ideas.value() == pytest.approx(gain.mean(), abs=4 * stats.sem(gain))
    assert ideas.top_share() == pytest.approx(gain[true > np.quantile(true, 0.98)].sum() / gain.sum(), abs=0.01)


def test_the_cap_is_the_largest_shrunk_effect_unless_noise_hides_larger_ones(rng):
    def cap(effect, prior):
        se = np.ones(effect.size)
        return largest_supported(effect, se, prior)

    assert cap(np.array([0.0, 1.0, -50.0]), Prior(0.0, 1.0, 1.0)) == pytest.approx(50 - 2 / 50, abs=0.01)
    # The largest of 2,000 normal effects exceeds this with probability 0.9.
    expected = 0.3 * stats.norm.isf((1 - 0.1 ** (1 / 2000)) / 2)
    assert cap(rng.normal(0, np.hypot(1, 0.3), 2000), Prior(0.0, 0.3, np.inf)) == pytest.approx(expected, rel=0.02)


@pytest.mark.parametrize("unit", [1e-8, 1e8])
def test_units_change_no_advice(unit):
    def advice(factor):
        prior = Prior(-0.1, 0.3, 1.2).times(factor)
        ideas = ideas_from_prior(prior, se=factor, cap=30 * factor, cost=0.1 * factor)
        return ideas.bar(), ideas.value() / factor, ideas.value(0.5) / factor

    assert advice(unit) == pytest.approx(advice(1.0), rel=1e-6)


def test_a_grid_of_two_effects_is_enough():
    ideas = Ideas(np.array([-1.0, 0.0, 1.0]), np.array([0.8, 0.0, 0.2]), se=1.0, cost=0.0)
    bar = np.log(4) / 2  # where the likelihood ratio makes up for odds of four to one
    assert ideas.bar() == pytest.approx(bar, abs=1e-4)
    assert ideas.value() == pytest.approx(0.2 * stats.norm.cdf(1 - bar) - 0.8 * stats.norm.cdf(-1 - bar))
