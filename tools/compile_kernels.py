"""Fill Numba's cache on a small history, so that the tests' workers do not each compile the same code."""

import warnings

import abtails
from abtails.estimators.effects import chains

if __name__ == "__main__":
    chains.SETTLED = chains.ROUGH
    warnings.filterwarnings("ignore", "The model's sampler did not converge")  # It is cut short on purpose.
    analysis = abtails.analyse(
        simulate={"experiments": 60, "company": True}, corpora=2, sensitivity_corpora=0, workers=1
    )
    for part in "impact", "release", "study", "tails", "tail_check":
        getattr(analysis, part)
