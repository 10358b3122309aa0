"""A run of the tails chapter alone, which stores its model while the chapter runs."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from abtails import InputError, analyse, build_report, score


def test_it_stores_the_model_and_every_posterior(tmp_path, rng):
    history = pd.DataFrame({"experiment": range(60), "effect": rng.normal(0, 2, 60), "se": np.ones(60)})
    history.to_csv(path := tmp_path / "history.csv", index=False)
    run = build_report({"data": str(path)}, only=["tails"], formats=[], out=tmp_path)
    stored = pd.read_csv(run / "experiments.csv")
    assert_allclose(stored["posterior_mean"], analyse(path).experiments["posterior_mean"], rtol=1e-6)
    assert len(score(run, history.head(3))) == 3


def test_a_mistake_in_the_data_is_reported_by_a_chapter(tmp_path):
    (path := tmp_path / "history.csv").write_text("experiment,effect,se\na,1,1\nb,x,1\n")
    with pytest.raises(InputError, match=r"The chapter '\w+' stopped: .*'x' is not a number"):
        build_report({"data": str(path)}, only=["tails"], formats=[], out=tmp_path)
