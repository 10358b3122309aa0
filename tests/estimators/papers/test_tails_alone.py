"""A run of the tails chapter alone, which needs no model of all metrics."""

import numpy as np
import pandas as pd
import pytest

from abtails import InputError, build_report, score


def test_it_fits_no_model_and_score_says_what_to_do(tmp_path, rng):
    history = pd.DataFrame({"experiment": range(60), "effect": rng.normal(0, 2, 60), "se": np.ones(60)})
    history.to_csv(path := tmp_path / "history.csv", index=False)
    run = build_report({"data": str(path)}, only=["tails"], formats=[], out=tmp_path)
    assert len(pd.read_csv(run / "experiments.csv")) == 60
    assert not (run / "models.json").exists()
    with pytest.raises(InputError, match="without `--only`"):
        score(run, history.head(3))


def test_a_mistake_in_the_data_is_reported_by_a_chapter(tmp_path):
    (path := tmp_path / "history.csv").write_text("experiment,effect,se\na,1,1\nb,x,1\n")
    with pytest.raises(InputError, match=r"The chapter '\w+' stopped: .*'x' is not a number"):
        build_report({"data": str(path)}, only=["tails"], formats=[], out=tmp_path)
