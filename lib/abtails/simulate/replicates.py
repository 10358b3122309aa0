"""Running independent replicates through joblib, with results that do not depend on the workers."""

from collections.abc import Callable
from typing import TypeVar

import numpy as np
from joblib import Parallel, delayed

Progress = Callable[[int, int], None]
"""Told how many replicates are done, and how many there are."""

_T = TypeVar("_T")


def replicate(
    work: Callable[[np.random.Generator], _T],
    count: int,
    rng: np.random.Generator,
    *,
    workers: int | None,
    progress: Progress | None = None,
) -> list[_T]:
    """`work` on `count` independent streams. It runs in threads, since the likelihoods release the interpreter's
    lock, or on whatever backend `joblib.parallel_config` has chosen."""
    seed = int(rng.integers(2**63))
    batches = [range(start, min(start + 10, count)) for start in range(0, count, 10)]
    results: list[_T] = []
    for batch in Parallel(workers or -1, prefer="threads", return_as="generator")(
        delayed(_run)(work, seed, at) for at in batches
    ):
        results += batch
        if progress:
            progress(len(results), count)
    return results


def _run(work: Callable[[np.random.Generator], _T], seed: int, numbers: range) -> list[_T]:
    return [work(np.random.default_rng([seed, number])) for number in numbers]
