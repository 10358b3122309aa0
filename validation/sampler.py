"""Simulation-based calibration of the model's sampler, after Talts, Betancourt, Simpson, Vehtari and Gelman.

Parameters are drawn from the prior and a history from them, by plain NumPy that shares only the prior's constants with
the sampler. If the fit draws from the posterior, each true value's rank among its draws is uniform.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.random import Generator
from scipy import special, stats

from abtails import Comparisons
from abtails.estimators.effects import chains, noise, shares, surprises
from abtails.estimators.effects.covariates import Covariates
from abtails.estimators.effects.fit import Options, fit_block
from abtails.estimators.effects.point import Point
from abtails.estimators.effects.state import SIZES, STATE_MEANS, STATE_SQUARES, STATE_VARIANCES
from abtails.estimators.effects.widths import OVERALL_SD, Columns, columns_for, links_for
from validation.checks import Check
from validation.histories import repeat

HISTORIES, METRICS = 400, ["goal", "proxy", "other"]
TOGETHER = np.array([[0.5, 0.7, -0.3]])


def design(rng: Generator) -> Comparisons:
    """Forty experiments in two areas, with up to three variants, some A/A tests and some missing results."""
    experiment = np.repeat(np.arange(40), rng.choice([1, 1, 2, 3], 40))
    about = pd.DataFrame({"experiment": [f"e{i:02}" for i in experiment], "variant": np.arange(experiment.size)})
    about = about.astype(str).assign(area=np.where(experiment % 2, "a", "b"), aa=experiment < 5, effect=0.0)
    se = rng.lognormal(-1, 0.4, (40, 1))[experiment] * [2.0, 1.0, 0.5]
    rows = pd.concat(about.assign(metric=metric, se=se[:, j]) for j, metric in enumerate(METRICS))
    return Comparisons.from_rows(rows[(rows["metric"] == "proxy") | (rng.random(len(rows)) > 0.1)], METRICS)


def _columns(law: Columns, rng: Generator) -> np.ndarray:
    count, k = law.width.shape
    logs = rng.normal(0, law.place_sd, k) + rng.normal(0, law.column_sd, (count, 1)) + rng.normal(0, law.entry_sd)
    return law.width * np.exp(logs) * rng.normal(law.location, 1, (count, k))


def _noise_root(k: int, rng: Generator) -> np.ndarray:
    """Each row is a unit vector with these partial correlations, and the goal's is then lengthened."""
    partial = np.tril(
        np.tanh(noise.CORRELATION_SCALE * np.sinh(rng.standard_normal((k, k))) / np.arange(1, k + 1) ** 0.5), -1
    )
    left = np.cumprod(1 - partial**2, axis=1) / (1 - partial**2)
    root = (partial + np.eye(k)) * np.sqrt(left)
    root[0] *= np.sqrt(1 + rng.lognormal(*noise.LOG_EXCESS))
    return root


def _noise(at: Point) -> np.ndarray:
    return at.noise_root @ at.noise_root.T + noise.OWN_NOISE * np.eye(len(at.noise_root))


def _size_weights(rng: Generator) -> np.ndarray:
    """A Student-t is a normal whose precision has a gamma distribution."""
    null, alpha = special.expit(rng.normal(*shares.NULL_LOG_ODDS)), rng.lognormal(*shares.LOG_TAIL_INDEX)
    logs = np.log(SIZES[1:])
    student = stats.gamma.logpdf(SIZES[1:] ** -2, alpha / 2, scale=2 / alpha) - 2 * logs + np.log(np.gradient(logs))
    return np.append(null, (1 - null) * special.softmax(rng.normal(student, shares.DEPARTURE_SD)))


def draw_point(covariates: Covariates, surprising: np.ndarray, rng: Generator) -> Point:
    """From the prior, with the goal's errors in doubt."""
    k, areas = len(METRICS), len(covariates.areas) + 1
    law = columns_for(TOGETHER, len(covariates.centre_sds), len(covariates.areas))
    columns, tilts = np.hsplit(_columns(law, rng) @ law.directions * rng.lognormal(0, OVERALL_SD), [k])
    links = _columns(links_for(k), rng)[0]
    columns[:, 0] += columns @ links
    levers = columns[law.levers :]
    rates = rng.exponential(1 / shares.AREAS_ALIKE, len(levers))
    alike, copying = special.expit(rng.normal(0, shares.LOG_ODDS_SD, 2))
    return Point(
        weights=_size_weights(rng),
        root=columns[law.dense : law.levers].T,
        noise_root=_noise_root(k, rng),
        shifts=columns[: law.dense],
        slopes=rng.standard_normal(len(covariates.scale_sds)),
        levers=levers,
        shares=np.array([rng.dirichlet(rng.gamma(shares.STATE_PRIOR, 1 / rate) + 1e-12, areas) for rate in rates]),
        alike=alike,
        copying=np.append(copying, rng.random(len(levers))),
        tilts=tilts[law.levers :],
        links=links,
        surprising=surprising,
    )


def draw_history(
    tests: Comparisons, covariates: Covariates, at: Point, rng: Generator
) -> tuple[Comparisons, np.ndarray]:
    """Results for these tests, and their true effects."""
    experiment, area, count = tests.experiment, covariates.place_of_area(tests), len(tests)

    def shared_in_part(share: float, width: int) -> np.ndarray:
        common, own = rng.standard_normal((2, count, width))
        return np.sqrt(share) * common[experiment] + np.sqrt(1 - share) * own

    def copied_or_own(chances: np.ndarray, copying: float) -> np.ndarray:
        common, own = rng.random((2, count))
        uniform = np.where(rng.random(count) < copying, common[experiment], own)
        return (chances.cumsum(axis=-1)[..., :-1] < uniform[:, None]).sum(axis=1)

    size = SIZES[copied_or_own(at.weights, at.copying[0]), None]
    states = np.array([copied_or_own(at.shares[k, area], at.copying[k + 1]) for k in range(len(at.levers))]).T
    strengths = rng.normal(STATE_MEANS[states], np.sqrt(STATE_VARIANCES[states]))
    moves = shared_in_part(at.alike, at.root.shape[1]) @ at.root.T + strengths @ at.levers
    moves[:, 0] += (strengths * at.tilts[:, area].T).sum(axis=1)
    for_scale, for_centre = covariates.design(tests)
    scale = np.exp(at.slopes @ for_scale)[:, None] * (size > 0) * ~tests.about[["aa"]].to_numpy()
    true = scale * (for_centre.T @ at.shifts[1:] + (size - 1) * at.shifts[0] + size * moves)
    surprised = (rng.random(true.shape) < at.surprising) & ~tests.about[["aa"]].to_numpy()
    spread = np.sqrt(rng.choice(surprises.VARIANCES[1:], true.shape)) * np.nan_to_num(tests.se)
    surprise = rng.normal(0, spread) * surprised
    true += surprise
    true[:, 0] += surprise @ at.links
    luck = shared_in_part(0.5, len(at.root)) @ np.linalg.cholesky(_noise(at)).T
    return replace(tests, effect=true + luck * tests.se), true


def _quantities(at: Point) -> dict[str, float]:
    """None depends on the order or the signs of the columns."""
    covariance = at.root @ at.root.T + (at.levers.T * (at.shares[:, 0] @ STATE_SQUARES)) @ at.levers
    return {
        "share of zeros": at.weights[0],
        "share of large sizes": at.weights[6:].sum(),
        "variance of effects on the goal": covariance[0, 0],
        "their correlation with the proxy's": covariance[0, 1] / np.sqrt(covariance[0, 0] * covariance[1, 1]),
        "levers' mean effect on the proxy": at.shares[:, 0] @ STATE_MEANS @ at.levers[:, 1],
        "and on the goal": at.shares[:, 0] @ STATE_MEANS @ at.levers[:, 0],
        "their tilt in one area": at.shares[:, 0] @ STATE_MEANS @ at.tilts[:, 0],
        "centre of the proxy": at.shifts[1, 1],
        "the link from the proxy": at.links[1],
        "slope on the error": at.slopes[0],
        "variance of the goal's noise": _noise(at)[0, 0],
        "its covariance with the proxy's": _noise(at)[0, 1],
        "how alike siblings are": at.alike,
        "how often they share a size": at.copying[0],
    }


def _ranks(rng: Generator) -> dict[str, float]:
    tests = design(rng)
    covariates = Covariates.of(tests)
    truth = draw_point(covariates, 1 / (np.isfinite(tests.se).sum(axis=0) + 100), rng)
    history, true = draw_history(tests, covariates, truth, rng)
    units, options = np.ones(len(METRICS)), Options(doubted=["goal"])
    block = fit_block(history, len(METRICS), units, TOGETHER, covariates, options, chains.SETTLED, rng)
    draws, real = pd.DataFrame(map(_quantities, block.points)), ~history.about["aa"].to_numpy()
    effects, wins = block.draw(history[real], rng, len(draws))[..., 0], history.z[real, 1] > 0
    draws = draws.assign(**{"a true effect": effects[:, -1], "the total of the proxy's wins": effects @ wins})
    values = _quantities(truth) | {"a true effect": true[-1, 0], "the total of the proxy's wins": true[real, 0] @ wins}
    # Exact zeros tie, so a rank is spread over its ties.
    below, ties = (draws < pd.Series(values)).sum(), (draws == pd.Series(values)).sum()
    return dict((below + rng.random(ties.size) * (ties + 1)) / (len(draws) + 1))


def calibration() -> Iterator[Check]:
    """Each quantity's test has the level 5% over their number."""
    ranks = repeat("Calibration of the sampler", _ranks, HISTORIES)
    level = 0.05 / ranks.shape[1]
    for name, rank in ranks.items():
        counts = np.histogram(rank, 10, (0, 1))[0]
        chance = stats.chisquare(counts).pvalue
        measured = f"p = {chance:.2g}; 90% intervals cover {rank.between(0.05, 0.95).mean():.1%}"
        yield Check(str(name), "ranks are uniform", measured, f"p > {level:.2g}", bool(chance > level))
