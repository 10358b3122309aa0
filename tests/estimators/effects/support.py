import numpy as np
import pandas as pd

from abtails import Comparisons


def comparisons(effect, se, **about):
    """Comparisons on the metrics m0, m1 and so on, one to an experiment unless `about` says otherwise."""
    effect = np.reshape(np.asarray(effect, dtype=float), (len(effect), -1))
    se = np.broadcast_to(se, effect.shape)
    shared = pd.DataFrame({"experiment": [f"e{i:05}" for i in range(len(effect))], "variant": "b"} | about)
    metrics = [f"m{j}" for j in range(effect.shape[1])]
    rows = pd.concat(shared.assign(metric=m, effect=effect[:, j], se=se[:, j]) for j, m in enumerate(metrics))
    return Comparisons.from_rows(rows, metrics)


def correlated(count, rng, *, true_corr=0.8, noise_corr=0.0, se=(1.0, 0.3), se_spread=0.4):
    """Two metrics with standard normal true effects, and those effects."""
    true, noise = (rng.multivariate_normal([0, 0], [[1, r], [r, 1]], count) for r in (true_corr, noise_corr))
    errors = rng.lognormal(0, se_spread, (count, 1)) * se
    return comparisons(true + errors * noise, errors), true
