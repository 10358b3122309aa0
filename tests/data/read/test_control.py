import numpy as np
import pytest

from abtails.errors import InputError

ARMS = "experiment,variant,n,successes\n"


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize(
    ("control", "treatment"),
    [
        ("Original", "Variation 1"),
        ("Control group", "Test group"),
        ("controlGroup", "A"),
        ("CONTROL_A", "Cruise control"),
        ("Control: old checkout", "Control panel"),
        ("Blue (control)", "Green"),
        ("Control", "Control - with a badge"),
        ("Kontrollgruppe", "Neu"),
        ("off", "on"),
        ("False", "True"),
        ("0", "1"),
        ("Variation 0", "Variation 1"),
        ("Group A", "Group B"),
        ("holdout", "everyone else"),
    ],
)
def test_names_that_can_mean_nothing_else(load, control, treatment, order):
    table = load(ARMS + "".join([f"a,{control},100,10\n", f"a,{treatment},100,30\n"][::order])).table
    assert table[["variant", "effect", "aa"]].to_numpy().tolist() == [[treatment, pytest.approx(100), False]]


@pytest.mark.parametrize(
    "names",
    [("red", "blue"), ("1", "2"), ("treatment_a", "treatment_b"), ("Original", "Original 2"), ("control", "baseline")],
)
def test_other_names_are_refused_until_the_user_says(load, names):
    text = ARMS + "a,{},100,10\na,{},100,30\n".format(*names)
    with pytest.raises(InputError, match="`control`"):
        load(text)
    assert load(text, control=names[1]).table["effect"].tolist() == pytest.approx([-100])


def test_a_name_that_is_a_treatments_elsewhere_is_no_convention(load):
    text = ARMS + "a,control,100,10\na,A,100,30\nb,A,100,10\nb,B,100,30\n"
    with pytest.raises(InputError, match="Experiment 'b'"):
        load(text)
    assert load(text, control="control").table["excluded_by"].tolist() == ["", "no_control", "no_control"]


def test_the_first_listed_where_no_arm_is_called_control(load):
    text = ARMS + "a,first,100,30\na,Control,100,10\nb,red,100,10\nb,first,100,30\nc,only,100,1\n"
    history = load(text, control={"otherwise": "first"})
    assert history.table["effect"].tolist() == pytest.approx([100, 100])
    assert history.funnel["reason"].tolist() == ["read", "lone_arm", "control_arm", "used"]
    assert "in 1 of the experiments" in history.funnel["label"][2]


@pytest.mark.parametrize("variants", [("variant,", "A,", "B,"), ("", "", "")])
def test_a_column_marks_the_control(load, variants):
    text = "experiment,{}n,successes,is_control\na,{}100,30,false\na,{}100,10,true\n".format(*variants)
    assert load(text).table["effect"].tolist() == pytest.approx([100])


def test_a_column_that_contradicts_itself_is_refused(load):
    with pytest.raises(InputError, match="both true and false for 'x'"):
        load("experiment,variant,metric,n,successes,is_control\na,x,m,9,1,1\na,x,k,9,1,0\na,y,m,9,1,0\n")


def test_two_controls_are_their_users_together(load, rng):
    users = {"control_1": rng.normal(5, 1, 50), "control_2": rng.normal(6, 2, 50), "new": rng.normal(7, 1, 50)}

    def table(arms):
        rows = "".join(f"a,{name},{x.size},{x.mean()},{x.std(ddof=1)}\n" for name, x in arms.items())
        return load("experiment,variant,n,mean,sd\n" + rows).table[["effect", "se", "excluded_by"]].to_numpy().tolist()

    twin, treatment = table(users)
    both = np.concatenate([users["control_1"], users["control_2"]])
    assert treatment == pytest.approx(table({"control": both, "new": users["new"]})[0])
    alone = table({"control": users["control_1"], "other": users["control_2"]})[0]
    assert twin == pytest.approx([*alone[:2], "aa_test"])


@pytest.mark.parametrize(
    ("header", "control", "treatment", "field"),
    [
        ("Zweig", "A", "B", "variant"),
        ("flag", "off", "on", "variant"),
        ("is_treatment", "0", "1", "variant"),
        ("arm", "0.0", "1.0", "variant"),
        ("is_baseline", "true", "false", "is_control"),
    ],
)
def test_order_does_not_overrule_an_unmapped_column(load, header, control, treatment, field):
    top, rows = f"experiment,{header},n,successes\n", [f"a,{control},100,10\n", f"a,{treatment},100,30\n"]
    assert load(top + "".join(rows)).table["effect"].tolist() == pytest.approx([100])
    text = top + "".join(reversed(rows))
    with pytest.raises(InputError, match=f"row 3.*{field}: {header}"):
        load(text)
    assert load(text, columns={field: header}).table["effect"].tolist() == pytest.approx([100])


def test_a_flag_of_something_else_marks_no_control(load):
    table = load("experiment,significant,n,successes\na,1,100,10\na,0,100,30\n").table
    assert table["effect"].tolist() == pytest.approx([100])


def test_a_changed_control_is_no_second_control(load):
    text = ARMS + "a,{},100,30\na,Control,100,10\n"
    assert load(text.format("Control + B")).table["excluded_by"].tolist() == [""]
    with pytest.raises(InputError, match="two arms that could be the control"):
        load(text.format("Control v2"))
    assert load(text.format("Control v2"), control="Control").table["excluded_by"].tolist() == [""]
