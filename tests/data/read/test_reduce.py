from itertools import combinations, permutations

import pandas as pd
import pytest

import abtails
from abtails.errors import InputError

ARMS = "experiment,variant,n,successes\n"


def counts(history):
    return dict(zip(history.funnel["reason"], history.funnel["rows"], strict=True))


@pytest.mark.parametrize("snapshots", [("9", "10"), ("2024-01-31", "2024-02-01"), ("31/01/2024", "01/02/2024")])
def test_the_last_snapshot_is_used(load, snapshots):
    early, late = snapshots
    history = load(f"experiment,snapshot,effect,se\na,{late},2,1\na,{early},1,1\na,{late},2,1\n")
    assert history.table["effect"].tolist() == [2]
    assert counts(history) == {"read": 3, "superseded": 1, "duplicate": 1, "used": 1}


def test_an_empty_snapshot_among_others_is_refused(load):
    with pytest.raises(InputError, match="row 3, column 'snapshot'"):
        load("experiment,snapshot,effect,se\na,1,2,1\na,,1,1\n")


def test_a_variant_that_stopped_early_meets_the_control_of_its_time(load):
    rows = "a,control,100,10,1\na,x,100,12,1\na,y,100,9,1\na,control,200,20,2\na,y,200,25,2\n"
    history = load("experiment,variant,n,successes,snapshot\n" + rows)
    assert history.table[["variant", "control_n"]].to_numpy().tolist() == [["x", 100], ["y", 200]]
    assert counts(history) == {"read": 5, "superseded": 1, "control_arm": 2, "used": 2}


def test_conflicting_duplicates_are_refused(load):
    with pytest.raises(InputError, match=r"row 2 and data.csv, row 4 .*experiment 'a'.*column 'lift'"):
        load("experiment,lift,se\na,1,1\nb,1,1\na,2,1\n", columns={"effect": "lift"})


def test_a_declared_control(load):
    text = ARMS + "a,1,100,30\na,0,100,10\nb,1,100,10\nb,2,100,30\n"
    table = load(text, control=0).table
    assert table["effect"][0] == pytest.approx(100)
    assert table["excluded_by"].tolist() == ["", "no_control", "no_control"]
    with pytest.raises(InputError, match="no variant has such a name"):
        load(text, control="A")
    with pytest.raises(InputError, match="two arms that could be the control"):
        load(text, control=[0, 1])


def test_unnamed_arms_may_tie_but_a_repeated_experiment_counts_once(load):
    once = "a,100,10\na,100,12\na,100,12\n"
    assert load("experiment,n,successes\n" + once).table["variant"].tolist() == ["1", "2"]
    assert counts(load("experiment,n,successes\n" + once * 2)) == {
        "read": 6,
        "duplicate": 3,
        "control_arm": 1,
        "used": 2,
    }


def test_a_control_lends_what_describes_the_experiment(load):
    table = load("experiment,n,successes,area,days,shipped\na,100,10,search,7,yes\na,100,12,,,\n").table
    assert table.loc[0, ["area", "days"]].tolist() == ["search", 7]
    assert table["shipped"].isna().all()


def test_a_platforms_empty_control_row_is_no_bad_value(load):
    history = load("experiment,variant,effect,se\na,control,,\na,new,1,1\n")
    assert counts(history) == {"read": 2, "control_arm": 1, "used": 1}
    assert history.bad_values.empty


@pytest.mark.parametrize(
    ("cells", "field", "comparisons"),
    [
        (["x", "x", "y", "y"], "metric", 2),
        ([1, 1, 2, 2], "snapshot", 1),
        (["b", "control", "c", "d"], "variant", 3),
    ],
)
def test_unnamed_arms_beside_an_unmapped_column_are_refused(load, cells, field, comparisons):
    text = "experiment,other,n,successes\n" + "".join(f"a,{cell},100,{10 + i}\n" for i, cell in enumerate(cells))
    with pytest.raises(InputError, match=f"column 'other'.*{field}"):
        load(text)
    assert len(load(text, columns={field: "other"}).table) == comparisons


@pytest.mark.parametrize(
    "totals",
    ["a,All visitors,200,40\n", "a,,200,40\n", "a Total,,200,40\nGrand Total,,200,40\n", "a,Subtotal,198,39\n"],
)
def test_a_pivot_tables_totals_are_counted_apart(load, totals):
    history = load(ARMS + "a,control,100,10\na,Show total,100,30\n" + totals)
    assert history.table["variant"].tolist() == ["Show total"]
    assert counts(history)["total_row"] == totals.count("\n")


def test_a_small_arm_is_no_stray_where_it_is_one_of_two(load):
    assert len(load(ARMS + "a,control,10000,10\na,unknown,20,1\n").table) == 1


def test_a_second_control_among_estimates_is_an_aa_test(load):
    table = load("experiment,variant,effect,se\na,Control 2,1,1\na,new,1,1\na,Total,1,1\n").table
    assert table["excluded_by"].tolist() == ["aa_test", ""]


def test_a_row_that_averages_the_arms_is_no_treatment():
    arms = {"variant": ["control", "B", "Average"], "n": [1000, 1010, 1005], "successes": [50, 60, 55]}
    assert abtails.read_history(pd.DataFrame({"experiment": "e"} | arms))["variant"].tolist() == ["B"]


@pytest.mark.parametrize(
    "totals",
    [
        "TOTAL,,400,1.5\n",
        ",Total,620,124\n",
        "Total (3 tests),,620,124\n",
        "Total,control,300,30\nTotal,B,300,90\n",
        "Alles,control,310,31\nAlles,B,310,93\n",
    ],
)
def test_the_files_totals_are_no_experiment(load, totals):
    rows = "".join(f"e{n},control,{n},{n // 10}\ne{n},B,{n},{3 * n // 10}\n" for n in (90, 100, 120))
    history = load(ARMS + totals + rows)
    assert history.table["experiment"].tolist() == ["e100", "e120", "e90"]
    assert counts(history)["total_row"] == totals.count("\n")


def test_an_arm_of_any_name_that_adds_up_the_others_is_a_total(load):
    rows = "a,Toutes,201,41\na,control,100,10\na,B,101,31\nb,B,100,10\nb,C,100,10\nb,control,200,20\n"
    assert load(ARMS + rows).table["variant"].tolist() == ["B", "B", "C"]


def segments(*parts):
    """Each part has its name, its users in each arm, and the control's successes. The treatment has thrice those."""
    rows = (f"a,{arm},{n},{k * successes},{name}\n" for arm, k in (("A", 1), ("B", 3)) for name, n, successes in parts)
    return "experiment,variant,n,successes,segment\n" + "".join(rows)


COUNTRIES, DEVICES = [("US", 60, 7), ("DE", 40, 3)], [("phone", 70, 5), ("desktop", 30, 5)]


@pytest.mark.parametrize("name", ["All", "Total", "", "Tous"])
@pytest.mark.parametrize(("parts", "reason"), [(COUNTRIES, "total_row"), (COUNTRIES + DEVICES, "within_total")])
def test_a_total_among_parts_counts_its_users_once(load, name, parts, reason):
    history = load(segments((name, 100, 10), *parts), columns={"part": "segment"})
    assert history.table.loc[0, ["control_n", "effect"]].tolist() == pytest.approx([100, 100])
    assert reason in counts(history)


@pytest.mark.parametrize(
    ("parts", "filters", "users"),
    [
        ([("all", 100, 10), COUNTRIES[0]], {}, 100),
        ([("", 100, 12), *COUNTRIES], {}, 200),
        ([("all", 100, 10), *COUNTRIES], {"drop": {"segment": "DE"}}, 60),
        ([("all", 100, 10), *COUNTRIES], {"keep": {"segment": "all"}}, 100),
    ],
)
def test_parts_that_do_not_make_up_a_total(load, parts, filters, users):
    assert load(segments(*parts), columns={"part": "segment"}, filters=filters).table["control_n"].tolist() == [users]


def test_of_estimates_by_part_the_total_is_used(load):
    text = "experiment,segment,effect,se\na,US,1,2\na,overall,2,1\na,DE,3,2\n"
    assert load(text, columns={"part": "segment"}).table["effect"].tolist() == [2]


@pytest.mark.parametrize(
    ("experiment", "names", "control", "variants"),
    [
        ("a", ["control", "B", "Global holdout"], [], ["B"]),
        ("a", ["control", "holdout"], [], ["holdout"]),
        ("a", ["holdout", "x", "y"], "holdout", ["x", "y"]),
        ("Q1 holdback", ["control", "holdout", "launches"], [], ["holdout", "launches"]),
    ],
)
def test_a_holdout_is_dropped_only_beside_a_test_of_something_else(load, experiment, names, control, variants):
    text = ARMS + "".join(f"{experiment},{name},100,{10 + i}\n" for i, name in enumerate(names))
    assert load(text, control=control).table["variant"].tolist() == variants


def test_a_holdout_among_estimates_is_no_idea(load):
    assert load("experiment,variant,effect,se\na,new,1,1\na,holdout-7,-9,1\n").table["variant"].tolist() == ["new"]


@pytest.mark.parametrize(
    ("header", "names", "parameters"),
    [
        ("gegen", ["control", "x", "y"], {}),
        ("gegen", ["red", "x", "y"], {"control": "red"}),
        ("gegen", ["A", "B", "C"], {"columns": {"compared_with": "gegen"}}),
        ("compared_to", ["0", "1", "2"], {}),
        ("baseline", ["0", "1", "2"], {}),
    ],
)
@pytest.mark.parametrize("pairs", [permutations, combinations])
def test_of_all_pairs_only_those_against_the_control_stay(load, header, names, parameters, pairs):
    rows = "".join(f"a,{names[j]},{names[i]},{j**2 - i**2},1\n" for i, j in pairs(range(3), 2))
    table = load(f"experiment,variant,{header},effect,se\n" + rows, **parameters).table
    assert table[["variant", "effect"]].to_numpy().tolist() == [[names[1], 1], [names[2], 4]]


def test_pairs_without_a_known_control_are_a_question(load):
    with pytest.raises(InputError, match="nothing says which is the control"):
        load("experiment,variant,vs,effect,se\na,red,blue,1,1\na,blue,red,-1,1\n")


@pytest.mark.parametrize("name", ["Control", "Blue (control)"])
def test_a_controls_row_with_an_effect_is_no_variant(load, name):
    history = load(f"experiment,variant,effect,se\na,new,4,1\na,{name},-4,1\n")
    assert history.table["variant"].tolist() == ["new"]


def test_a_part_whose_experiment_is_in_another_case_is_not_lost(load):
    text = segments(*COUNTRIES).replace("a,A,60", "A,A,60")
    assert load(text, columns={"part": "segment"}).table["control_n"].tolist() == [100]


def test_a_real_arm_with_half_the_users_is_no_total(load):
    text = "experiment,variant,n,successes\na,control,2500,250\na,red,2500,260\na,both,5000,560\n"
    assert load(text).table["variant"].tolist() == ["both", "red"]
