"""Posteriors under fixed parameters, against a sum over every hidden state in plain linear algebra."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special

from abtails import EffectModel
from abtails.estimators.effects import linear, surprises
from abtails.estimators.effects.block import Block, Convergence
from abtails.estimators.effects.covariates import Covariates
from abtails.estimators.effects.noise import noise_of
from abtails.estimators.effects.state import SIZES, STATE_MEANS, STATE_VARIANCES
from tests.estimators.effects.support import comparisons

cases = given(st.integers(0, 2**32 - 1), st.integers(1, 4))
quick = settings(max_examples=12, deadline=None, derandomize=True)


def model_at(rng, k, *, levers=0, siblings=False, draws=1, sizes=SIZES.size, surprising=0.0):
    """One random value of the parameters, repeated. Only the smallest `sizes` occur."""
    noise_root = rng.standard_normal((k, k)) + 2 * np.eye(k)
    fields = {
        "weights": np.pad(rng.dirichlet(np.full(sizes, 3.0)), (0, SIZES.size - sizes)),
        "root": 0.4 * rng.standard_normal((k, k)) + np.eye(k),
        "noise_root": noise_root / np.linalg.norm(noise_root, axis=1, keepdims=True),
        "shifts": 0.3 * rng.standard_normal((2, k)),
        "slopes": np.zeros(0),
        "links": np.arange(k) * 0.7,
        "surprising": np.full(k, surprising),
    }
    if siblings:
        fields |= {
            "levers": 2 * rng.standard_normal((levers, k)),
            "shares": rng.dirichlet([8, 1, 1, 1, 1, 1, 1, 1], (levers, 1)),
            "tilts": rng.standard_normal((levers, 1)),
            "alike": 0.6,
            "copying": np.full(levers + 1, 0.4),
        }
    repeated = {name: np.array([value] * draws) for name, value in fields.items()}
    block = Block([f"m{j}" for j in range(k)], k, np.ones(k), Covariates(), Convergence(1, 0, True), draws, **repeated)
    block = replace(block, chains=2)
    return EffectModel([block], {}, 1.0)


def chance_of(options, shares, copying):
    """That of siblings' options, each of which copies the family's or is drawn afresh."""
    each = [(1 - copying) * shares[own] + copying * (np.arange(shares.size) == own) for own in options]
    return shares @ np.prod(each, axis=0)


def each_surprise(at, data):
    """The chance of each combination of surprises, and what it adds to the covariance of the true effects."""
    k, se = len(data.metrics), np.nan_to_num(data.se).ravel()
    chance = np.tile(at.surprising, len(data)) * (se > 0)
    effects = np.kron(np.eye(len(data)), np.eye(k) + np.outer(np.arange(k) == 0, at.links)) * se
    for states in map(np.array, product(*(range(4 if each else 1) for each in chance))):
        yield np.where(states, chance / 3, 1 - chance).prod(), effects * surprises.VARIANCES[states] @ effects.T


def exact(at, data):
    """The log density of one experiment's results, and the posterior means and variances of its true effects."""
    (count, k), seen = data.effect.shape, np.isfinite(data.effect).ravel()
    se, y = np.nan_to_num(data.se).ravel(), data.effect.ravel()[seen]
    noise = np.kron((1 + np.eye(count)) / 2, noise_of(at.noise_root)) * np.outer(se, se)
    dense = np.kron(at.alike + (1 - at.alike) * np.eye(count), at.root @ at.root.T)
    patterns = at.levers + at.tilts * (np.arange(k) == 0)
    logs, means, squares = [], [], []
    for sizes in product(np.flatnonzero(at.weights), repeat=count):
        w = SIZES[list(sizes), None]
        for flat in product(range(STATE_MEANS.size), repeat=count * len(at.levers)):
            states = np.reshape(flat, (len(at.levers), count)).astype(int)
            chances = [chance_of(own, shares[0], 0.4) for own, shares in zip(states, at.shares, strict=True)]
            moved = STATE_MEANS[states].T @ patterns
            mean = ((0.2 * at.shifts[1] + (w - 1) * at.shifts[0] + w * moved) * (w > 0)).ravel()
            signal = dense.copy()
            for pattern, own in zip(patterns, states, strict=True):
                signal += np.kron(np.diag(STATE_VARIANCES[own]), np.outer(pattern, pattern))
            signal *= np.outer(np.repeat(w, k), np.repeat(w, k))
            chance = chance_of(sizes, at.weights, at.copying[0]) * np.prod(chances)
            for surprising, added in each_surprise(at, data):
                total = (signal + added + noise)[np.ix_(seen, seen)]
                gain, miss = np.linalg.solve(total, (signal + added)[seen]).T, y - mean[seen]
                fit = -(miss @ np.linalg.solve(total, miss) + np.linalg.slogdet(2 * np.pi * total)[1]) / 2
                logs.append(fit + np.log(chance * surprising))
                means.append(mean + gain @ miss)
                squares.append(means[-1] ** 2 + np.diag(signal + added - gain @ (signal + added)[seen]))
    mean, square = (special.softmax(logs) @ np.array(each) for each in (means, squares))
    return special.logsumexp(logs), mean.reshape(count, k), (square - mean**2).reshape(count, k)


def results(rng, count, k, **about):
    effect = rng.standard_t(2, (count, k)).astype(np.float32).astype(float)
    effect[:, 1:][rng.random((count, k - 1)) < 0.2] = np.nan
    return comparisons(effect, 2.0 ** rng.integers(-1, 2, (count, k)), **about)


@quick
@cases
def test_with_no_lever_and_no_sibling_the_posterior_is_exact(seed, k):
    rng = np.random.default_rng(seed)
    model, data = model_at(rng, k), results(rng, 5, k)
    block, found = model.blocks[0], model.moments(data, model.metrics)
    for i in range(len(data)):
        _, mean, variance = exact(block.points[0], data[[i]])
        assert [each[0][0, i] for each in found.values()] == pytest.approx(mean[0], rel=1e-5, abs=1e-5)
        assert [each[1][0, i] for each in found.values()] == pytest.approx(variance[0], rel=1e-4, abs=1e-5)
        alone = exact(block.points[0], data[[i]].knowing(["m0"]))[0]
        assert block.log_density(data, "m0")[i] == pytest.approx(alone, abs=1e-7)


@pytest.mark.parametrize(("levers", "variants", "k"), [(2, 1, 3), (1, 2, 2), (0, 3, 2)])
def test_the_chain_over_levers_and_siblings_finds_the_exact_posterior(levers, variants, k, rng):
    model = model_at(rng, k, levers=levers, siblings=True, draws=4000, sizes=5)
    data = results(rng, variants, k, experiment=["e"] * variants, variant=list("abc")[:variants])
    _, mean, variance = exact(model.blocks[0].points[0], data)
    draws = model.blocks[0].draw(data, rng, 4000)
    # With 4,000 draws that are each worth a quarter of one, these are three standard errors.
    for found in model.posterior(data).mean, draws.mean(axis=0):
        assert (found - mean) / np.sqrt(variance) == pytest.approx(0, abs=0.1)
    assert draws.var(axis=0) == pytest.approx(variance, rel=0.2)


@quick
@given(st.integers(0, 2**32 - 1))
def test_with_one_metric_the_posterior_of_a_surprise_is_exact(seed):
    rng = np.random.default_rng(seed)
    model, data = model_at(rng, 1, sizes=3, surprising=0.01), comparisons([0.5, -3.0, 4.0, 5.0, -9.0, 300.0], 1.0)
    (block,), ((means, variances),) = model.blocks, model.moments(data, ["m0"]).values()
    for i in range(len(data)):
        density, mean, variance = exact(block.points[0], data[[i]])
        assert (means[0, i], variances[0, i]) == pytest.approx((mean.item(), variance.item()), rel=1e-4)
        # The prior leaves out the idea's own effect beside a surprise, which is several times as wide.
        assert block.log_density(data, "m0")[i] == pytest.approx(density, abs=0.05)


@pytest.mark.parametrize(
    ("levers", "effect"),
    [(1, [[0.5, 4.0, -6.0]]), (1, [[np.nan, 9.0, 4.0]]), (1, [[5.0, 5.5, np.nan]]), (0, [[4.0, 7.0], [0.0, 5.0]])],
)
def test_the_chain_over_surprises_finds_the_exact_posterior(levers, effect, rng):
    model = model_at(rng, len(effect[0]), levers=levers, siblings=True, draws=4000, sizes=4, surprising=0.1)
    data = comparisons(effect, 1.0, experiment=["e"] * len(effect), variant=list("ab")[: len(effect)])
    _, mean, variance = exact(model.blocks[0].points[0], data)
    draws = model.blocks[0].draw(data, rng, 4000)
    for found in model.posterior(data).mean, draws.mean(axis=0):
        assert (found - mean) / np.sqrt(variance) == pytest.approx(0, abs=0.1)
    assert draws.var(axis=0) == pytest.approx(variance, rel=0.2)


def test_a_posterior_owes_nothing_to_other_experiments_or_to_their_order(rng):
    model = model_at(rng, 3, levers=2, siblings=True, draws=6)
    experiments = [f"e{i // 3:04}" for i in range(6000)]
    data = results(rng, 6000, 3, experiment=experiments, variant=list("abc") * 2000)
    few = np.array([5997, 3, 5998, 4, 5, 5999])
    assert model.posterior(data[few]).mean == pytest.approx(model.posterior(data).mean[few], abs=1e-9)


def test_an_unconfirmed_outlier_tells_its_siblings_nothing(rng):
    model = model_at(rng, 1, siblings=True, draws=10)
    data = comparisons([1e4, 0.5], 1.0, experiment=["e", "e"], variant=["a", "b"], outlier=[True, False])
    assert model.posterior(data).mean[1] == pytest.approx(model.posterior(data[[1]]).mean[0])


def test_hundreds_of_siblings_with_huge_effects_have_finite_posteriors(rng):
    model = model_at(rng, 2, levers=2, siblings=True, draws=4)
    data = results(rng, 300, 2, experiment=["e"] * 300, variant=[f"v{i}" for i in range(300)])
    found = model.posterior(replace(data, effect=data.effect * 1e5))
    assert np.isfinite([found.mean, found.lower, found.upper]).all()


@quick
@cases
def test_the_inverses_of_many_matrices_are_numpys(seed, k):
    roots = np.random.default_rng(seed).standard_normal((9, k, k + 2))
    matrices = roots @ roots.mT
    found = matrices.T.copy()
    linear.cholesky(found)
    linear.invert(found, np.zeros((k, 9)))
    assert np.tril(found.transpose(2, 0, 1)) == pytest.approx(np.tril(np.linalg.inv(matrices)), rel=1e-6)
