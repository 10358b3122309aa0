"""Fill Numba's cache on a small history, so that the tests' workers do not each compile the same code."""

import abtails

if __name__ == "__main__":
    analysis = abtails.analyse(simulate={"experiments": 60}, corpora=2, sensitivity_corpora=0, workers=1)
    for part in "impact", "release", "study":
        getattr(analysis, part)
