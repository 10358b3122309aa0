"""The studies' own bookkeeping. Nothing here fits a model."""

import math
import zlib
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from abtails import Withheld
from validation import baseline, companies, impact, quick, release, released
from validation.checks import Check


def first_history(company):
    stream = np.random.default_rng(zlib.crc32(company.name.encode()))
    return company.analyse(np.random.default_rng([int(stream.integers(2**63)), 0]))


def missed(checks):
    return [check.figure for check in checks if check.met is False]


@pytest.mark.parametrize("company", companies.COMPANIES.values(), ids=companies.COMPANIES)
def test_the_baseline_was_measured_on_the_study_s_histories(company):
    recorded = baseline.recorded(company)
    assert list(recorded.index) == list(range(companies.HISTORIES))
    found = baseline.sums(*first_history(company))
    assert found == pytest.approx(recorded.loc[0, baseline.SUMS].to_dict(), abs=1e-4)


def test_another_history_or_a_withheld_one_misses_the_baseline():
    better = baseline.recorded(companies.SHOP).drop(columns="company")
    better[["squared_error", "width"]] /= 2
    assert missed(baseline.checks(companies.SHOP, better)) == []
    assert len(missed(baseline.checks(companies.SHOP, better.assign(true_sum=better["true_sum"] + 0.01)))) == 1
    better.loc[3, ["squared_error", "width"]] = math.nan
    assert len(missed(baseline.checks(companies.SHOP, better))) == 2


@pytest.mark.parametrize("module", [impact, release])
def test_what_is_withheld_misses_every_target(module):
    withheld = Withheld("No result.", "")
    analysis = SimpleNamespace(impact=withheld, release=withheld)
    found = pd.DataFrame([module.measures(companies.SHOP, analysis, None, None)] * 3)
    checks = list(module.checks(companies.SHOP, found))
    assert missed(checks)
    assert not any(check.met for check in checks)


def test_a_ratio_of_two_losses_meets_no_target():
    assert Check.ratio("", "", 4.0, 2.0, low=1.6).met
    assert Check.ratio("", "", -4.0, -2.0, low=1.6).met is False


@pytest.mark.parametrize("company", companies.UNSEEN, ids=lambda company: company.name)
def test_a_held_out_company_is_read_whole_and_has_honest_errors(company):
    analysis, truth = first_history(company)
    comparisons = analysis.comparisons
    assert analysis.obstacle is None
    assert set(comparisons.metrics) == set(truth.columns)
    assert len(comparisons) >= 0.99 * len(truth)  # A sound split now and then fails its check by chance.
    true = companies.aligned(truth, comparisons)[comparisons.metrics]
    z = (comparisons.effect - true) / comparisons.se
    assert z.mean().abs().max() < 0.25
    assert z.std().between(0.8, 1.2).all()


@pytest.mark.parametrize("name", companies.COMPANIES)
def test_the_last_release_was_measured_on_the_baseline_s_histories(name):
    own = released.recorded(name)
    expected = baseline.recorded(companies.COMPANIES[name]).loc[own.index, "true_sum"]
    assert len(own) >= quick.HISTORIES
    assert own["true_sum"].to_numpy() == pytest.approx(expected.to_numpy(), abs=1e-4)


def test_few_histories_miss_a_target_only_by_more_than_chance_explains():
    noisy = pd.Series([0.75, 0.95] * 4)
    assert Check.paired("", "", noisy, 1.0, low=0.88).met is False
    assert Check.paired("", "", noisy, 1.0, low=0.88, few=True).met
    assert Check.paired("", "", noisy - 0.2, 1.0, low=0.88, few=True).met is False
    assert Check.paired("", "", noisy.mask(noisy.index == 3), 1.0, low=0.88, few=True).met is False
    assert [Check.count("", "", pd.Series(np.arange(8) < hits), 0.9).met for hits in (4, 5)] == [False, True]
