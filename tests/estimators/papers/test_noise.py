from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from abtails import InputError, read_history
from abtails.data.pairing import measured_noise, pair_with_noise
from tests.support import frame
from validation.paper import WORLD


def test_aa_tests_measure_the_noise_and_stay_out_of_the_fit(rng):
    pairs = replace(WORLD, null_share=1.0).corpus(450, rng)[0]
    matching = pair_with_noise(read_history(frame(pairs, aa=np.arange(450) >= 50)), "p", "g", "aa")
    assert len(matching.pairs) == 50
    assert matching.typical.mean == pytest.approx(0.9, abs=4 * (1 - 0.81) / 20)
    with pytest.raises(InputError, match="at least 20 A/A tests"):
        pair_with_noise(read_history(frame(pairs, aa=np.arange(450) < 5)), "p", "g", "aa")


@pytest.mark.parametrize(("setting", "expected"), [(None, -0.4), (0.7, -0.7)])
def test_turning_one_metric_round_turns_the_correlation_and_a_parameter_beats_the_column(setting, expected, rng):
    table = read_history(frame(WORLD.corpus(20, rng)[0], noise_corr=0.4), lower_is_better=["p"])
    assert pair_with_noise(table, "p", "g", setting).pairs.noise_corr == pytest.approx(np.full(20, expected))


def test_rows_audited_as_invalid_are_left_out(rng):
    table = read_history(frame(WORLD.corpus(20, rng)[0], valid_prob=[0.0, 0.2, 1.0, *[np.nan] * 17]))
    assert len(pair_with_noise(table, "p", "g", 0.5).pairs) == 18


def test_a_matrix_beats_the_column_where_it_names_both_metrics(rng):
    export = frame(WORLD.corpus(20, rng)[0], noise_corr=[0.1, np.nan, *[0.4] * 18])
    table = read_history(export, lower_is_better=["g"])
    matrix = pd.DataFrame([[1.0, 0.7], [0.7, 1.0]], ["g", "p"], ["g", "p"])
    found = measured_noise(table, "p", "g", None, matrix)
    assert (found.source, found.typical.mean) == ("matrix", -0.7)
    found = measured_noise(table, "p", "g", None, matrix.drop(index="p", columns="p"))
    assert (found.source, found.typical.mean) == ("column", -0.4)
    assert found.by_comparison.droplevel("variant")[["0", "1"]].tolist() == [-0.1, -0.4]
    assert measured_noise(table.assign(noise_corr=np.nan), "p", "g", None) is None
