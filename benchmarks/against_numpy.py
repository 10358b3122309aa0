"""A run of the tails chapter alone, from the file to the stored model, against one plain fit of the same rows."""

import statistics
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from scipy import optimize, special, stats

from abtails import fit_tails
from abtails.arrays import Floats
from abtails.simulators.history import simulate_history
from benchmarks.reports import timed_report
from validation.checks import Check
from validation.histories import bing_like

ROWS = 100_000
_LOG_PRECISIONS = np.linspace(-24.0, 4.0, 60)


def plain_fit(effect: Floats, se: Floats) -> Floats:
    """`M`, `s` and `α` by maximum likelihood, with a fixed grid, numerical gradients, and no errors or checks."""
    unit = np.median(se)
    y, noise = effect[:, None] / unit, (se[:, None] / unit) ** 2
    precision = np.exp(_LOG_PRECISIONS)

    def loss(point: Floats) -> float:
        location, (scale, alpha) = point[0], np.exp(point[1:])
        log_weight = special.log_softmax(stats.gamma.logpdf(precision, alpha / 2, scale=2 / alpha) + _LOG_PRECISIONS)
        variance = scale**2 / precision + noise
        log_density = log_weight - ((y - location) ** 2 / variance + np.log(variance)) / 2
        return -special.logsumexp(log_density, axis=1).mean()

    location, log_scale, log_alpha = optimize.minimize(loss, [0.0, np.log(0.3), np.log(2.0)], method="L-BFGS-B").x
    return np.array([unit * location, unit * np.exp(log_scale), np.exp(log_alpha)])


def compare() -> Iterator[Check]:
    rows = simulate_history(bing_like(ROWS), np.random.default_rng(0))[0][["experiment", "effect", "se"]]
    effect, se = rows["effect"].to_numpy(), rows["se"].to_numpy()
    start = time.perf_counter()
    *_, plain_alpha = plain_fit(effect, se)
    plain = time.perf_counter() - start
    with tempfile.TemporaryDirectory() as name:
        rows.to_csv(Path(name, "history.csv"), index=False)
        runs = [timed_report(Path(name), "history.csv", "--only=tails", "--format=none") for _ in range(3)]
    ours, case = statistics.median(run.seconds for run in runs), f"{ROWS:,} rows, median of 3"
    yield Check(
        case, "times one plain fit", f"{ours / plain:.2f} ({ours:.1f} s against {plain:.1f} s)", "≤ 1", ours <= plain
    )
    alpha = fit_tails(effect, se).alpha
    yield Check(
        case,
        "tail index",
        f"{alpha:.3f} against {plain_alpha:.3f}",
        "within 0.02",
        bool(abs(alpha - plain_alpha) <= 0.02),
    )
