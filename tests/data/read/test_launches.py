import re

import numpy as np
import pandas as pd
import pytest

import abtails
from abtails.errors import InputError


def history(header, *cells):
    """Experiment `a` has two treatments and `b` has one. Each cell is on all of an experiment's rows."""
    arms = {"a": ["control", "variant_a", "variant_b"], "b": ["control", "Big button"]}
    rows = [f"{test},{arm},100,10,{cell}\n" for test, cell in zip(arms, cells, strict=True) for arm in arms[test]]
    return f"experiment,variant,n,successes,{header}\n" + "".join(rows)


@pytest.mark.parametrize(
    ("cells", "shipped"),
    [
        (("not shipped", "Shipped"), [0, 0, 1]),
        (("Rolled back", "rolled_out"), [0, 0, 1]),
        (("launched then reverted", "LAUNCHED"), [0, 0, 1]),
        (("Don't ship", "ship"), [0, 0, 1]),
        (("Winner - not shipped", "Inconclusive (shipped)"), [0, 0, 1]),
        (("", "launched"), [0, 0, 1]),
        (("no", ""), [0, 0, np.nan]),
        (("variant_b", "control"), [0, 1, 0]),
        (("Variant A", ""), [1, 0, 0]),
        (("ship B", "inconclusive"), [0, 1, 0]),
        (("none", "treatment"), [0, 0, 1]),
        (("Kept as is", "Shipped 2024-03-01"), [0, 0, 1]),
        (("keep control", "big button"), [0, 0, 1]),
    ],
)
def test_decisions_in_words(load, cells, shipped):
    table = load(history("decision", *cells), columns={"shipped": "decision"}).table
    np.testing.assert_array_equal(table["shipped"], shipped)


def test_an_unknown_word_is_refused(load):
    with pytest.raises(InputError, match="row 5, column 'shipped': 'variant_a' is neither"):
        load(history("shipped", "yes", "variant_a"))


@pytest.mark.parametrize(
    ("header", "cells"),
    [
        ("Outcome", ("not shipped", "shipped")),
        ("notes", ("rolled back", "launched")),
        ("is_launched", (0, 1)),
        ("Winning variant", ("", "Big button")),
        ("Was it shipped?", ("no", "yes")),
        ("shipped_to_prod", (False, True)),
        ("Go/No-go", ("No go", "Go")),
        ("Verdict", ("revert", "keep")),
        ("Conclusion", ("Control won", "B won")),
        ("Result", ("control", "Big button")),
        ("decision", ("Declined", "Approved")),
        ("shipped_at", ("", "2024-03-01 10:00:00")),
        ("launched_on", ("", "3 March 2024")),
        ("Launch date", ("1970-01-01", "01/03/2024")),
        ("released_at", ("", 1709287200)),
        ("rollout_pct", (0, 100)),
        ("Rollout %", ("", "95%")),
        ("rollout", ("0.0", "1.0")),
        ("result", ("Loser", "Winner")),
        ("status", ("Loser", "Winner")),
        ("status", ("running", "shipped")),
        ("status", ("Rolled back", "Live")),
    ],
)
def test_an_unmapped_record_of_launches_is_refused(load, header, cells):
    text = history(header, *cells)
    with pytest.raises(InputError, match=f"shipped: '{re.escape(header)}'.*shipped: null"):
        load(text)
    assert load(text, columns={"shipped": None}).table["shipped"].isna().all()
    assert load(text, columns={"shipped": header}).table["shipped"].eq(1).tolist() == [False, False, True]
    assert len(load(text, partial=True).table) == 3


@pytest.mark.parametrize(
    ("header", "cells"),
    [
        ("status", ("stopped", "running")),
        ("free_shipping", ("yes", "no")),
        ("launch_date", ("2024-01-01", "2024-02-01")),
        ("launched_on", ("2024-01-01", "2024-02-01")),
        ("rollout_pct", (20, 50)),
        ("release_id", (17, 18)),
        ("significant", (True, False)),
        ("result", ("flat", "not significant")),
    ],
)
def test_other_columns_are_left_alone(load, header, cells):
    assert load(history(header, *cells)).table["shipped"].isna().all()


def test_a_winner_among_numbered_variants_is_a_name(load):
    text = "experiment,variant,n,successes,winner\na,0,99,9,1\na,1,99,9,1\na,2,99,9,1\n"
    assert load(text, columns={"shipped": "winner"}).table["shipped"].tolist() == [1, 0]


def test_decisions_in_unknown_words_are_not_passed_over(load):
    with pytest.raises(InputError, match="'Decision' seems to say what was launched"):
        load(history("Decision", "verworfen", "übernommen"))


def test_a_partial_rollout_is_unknown(load):
    text = "experiment,effect,se,rollout_pct\na,1,1,0\nb,1,1,1\nc,1,1,50\nd,1,1,100\n"
    np.testing.assert_array_equal(
        load(text, columns={"shipped": "rollout_pct"}).table["shipped"], [0, np.nan, np.nan, 1]
    )


@pytest.mark.parametrize(
    ("ids", "winners", "shipped"),
    [
        ((0, 1, 2, 0, 1), (2, -1), [0, 1, 0]),
        ((0, 1, 2, 0, 1), (1, ""), [1, 0, 0]),
        ((0, 1, 2, 0, 1), ("1.0", "0.0"), [1, 0, 0]),
        ((1, 2, 3, 1, 2), (3, 1), [0, 1, 0]),
        ((70511, 70512, 70513, 70514, 70515), (70511, 70515), [0, 0, 1]),
        (("v_k", "v_l", "v_m", "v_n", "v_o"), ("v_l", "none"), [1, 0, 0]),
    ],
)
@pytest.mark.parametrize("shape", ["n,successes", "effect,se"])
def test_a_winners_id_is_looked_up(load, ids, winners, shipped, shape):
    arms = [("a", "control"), ("a", "blue"), ("a", "green"), ("b", "control"), ("b", "large")]
    text = f"experiment,variant,arm_id,winner,{shape}\n" + "".join(
        f"{test},{arm},{key},{winners[test == 'b']},100,10\n"
        for (test, arm), key in zip(arms, ids, strict=True)
        if arm != "control" or shape == "n,successes"
    )
    with pytest.raises(InputError, match="'winner' seems to say what was launched"):
        load(text)
    assert load(text, columns={"shipped": "winner"}).table["shipped"].tolist() == shipped


@pytest.mark.parametrize(("cells", "shipped"), [("001", [0, 1]), ("  1", [0, 1]), (" 11", [1, 0])])
def test_a_winner_of_one_is_a_yes_where_it_marks_one_row(load, cells, shipped):
    rows = "a,control,0,{},99,9\na,blue,1,{},99,9\na,green,2,{},99,9\n".format(*cells)
    table = load("experiment,variant,arm_id,winner,n,successes\n" + rows, columns={"shipped": "winner"}).table
    assert table["shipped"].tolist() == shipped


def test_a_winners_number_that_no_column_explains_is_refused(load):
    with pytest.raises(InputError, match="several treatments of experiment 'a'"):
        load(history("winner", 1, 0), columns={"shipped": "winner"})


@pytest.mark.parametrize(
    "columns",
    [
        {"shipped": ["shipped", "Rolled back", "no", "rolled back to control"]},
        {"shipped": ["shipped", "launched then reverted", "", ""]},
        {"shipped": ["shipped", "rolled back", "reverted", "no"]},
        {"shipped": ["yes", "yes", "no", "no"], "status": ["done", "rolled back", "done", "rolled back"]},
        {"shipped": ["yes", "yes", "no", "no"], "rolled_back": ["no", "yes", "", ""]},
        {"shipped": ["yes", "no", "no", "no"], "rolled_back": ["", "2024-03-01", "", ""]},
        {"shipped": ["yes", "yes", "no", "no"], "rolled_back": ["", "45737", "0", ""]},
    ],
)
def test_a_launch_that_was_rolled_back_is_marked_and_is_not_shipped(columns):
    table = abtails.read_history(pd.DataFrame({"experiment": list("abcd"), "effect": 1.0, "se": 1.0} | columns))
    assert table["rolled_back"].tolist() == [False, True, False, False]
    assert table["shipped"].tolist() == [1, 0, 0, 0]
