"""A week's review as a browser shows it, with a win, a breach, a close call, a running test and a broken split."""

import json

import numpy as np
import pandas as pd
import pytest

from abtails import InputError, review, score
from abtails.tables.review import MOST_VARIANTS, Week
from abtails.text.markdown import unescaped
from tests.advice.weekly import shop
from tests.report.browser import chromium
from tests.report.test_page import DESKTOP, NAMES, PHONE
from tests.support import abtails

WIN, BREACH, RUNNING, BROKEN = NAMES
CLOSE = "near the line"


def arms_of(name, z, *, users=(400_000, 400_000), **about):
    """A test with these z-scores, each in its metric's own direction."""
    control = shop()[0].query("variant == 'control'").groupby("metric")[["mean", "variance"]].median().loc[list(z)]
    treated = control.assign(mean=control["mean"] + np.sqrt(control["variance"] * 2 / users[0]) * pd.Series(z))
    arms = pd.concat([control.assign(variant="control", n=users[0]), treated.assign(variant="B", n=users[1])])
    return arms.reset_index().assign(experiment=name, area="Checkout", **{"status": "finished", "days": 14} | about)


@pytest.fixture(scope="module")
def week():
    good = {"ltv_90d": 3, "conversion": 5, "d7_retention": 1, "refund_rate": 0}
    graded = pd.concat(arms_of(str(z), {"conversion": z, "refund_rate": 0}) for z in np.arange(0.2, 3, 0.1))
    close = score(shop()[2], graded).query("close_call")["experiment"].iloc[0]
    tests = [
        arms_of(WIN, good),
        arms_of(BREACH, good | {"refund_rate": 6}),
        arms_of(RUNNING, {"conversion": 1, "refund_rate": 0}, status="running", days=3, planned_days=28),
        arms_of(BROKEN, good, users=(400_000, 380_000)),
        graded[graded["experiment"] == close].assign(experiment=CLOSE),
    ]
    return pd.concat(tests, ignore_index=True)


@pytest.fixture(scope="module")
def path(week, tmp_path_factory):
    folder = tmp_path_factory.mktemp("review")
    week.to_csv(folder / "week.csv", index=False)
    (folder / "pages").mkdir()
    earlier = folder / f"pages/review-{pd.Timestamp.now('UTC'):%Y-%m-%d}.html"
    earlier.write_text("An earlier review")
    done = abtails("review", shop()[2], "week.csv", "--out", "pages", cwd=folder)
    assert done.returncode == 0, done.stderr
    assert earlier.read_text() == "An earlier review"
    return folder / done.stdout.strip()


@pytest.fixture(scope="module")
def tab(tmp_path_factory):
    with chromium(tmp_path_factory.mktemp("profile")) as tab:
        yield tab


def card(name):
    heading = json.dumps(name)
    return f"[...document.querySelectorAll('section.card')].find(c => c.querySelector('h2').textContent == {heading})"


def test_it_opens_with_scores_decisions_and_each_links_to_its_card(tab, path, week):
    tab.open(path, DESKTOP)
    rows = tab.value(
        "[...document.querySelector('table').tBodies[0].rows].map(r => [...r.cells].map(c => c.innerText))"
    )
    decided = score(shop()[2], week).groupby("experiment")["decision"].first()
    assert decided[list(NAMES)].tolist() == ["ship", "do_not_ship", "keep_running", "cannot_tell"]
    shown = {name: decision.split(" (")[0].lower().replace(" ", "_") for name, decision, *_ in rows}
    assert shown == decided.to_dict()
    assert [name for name, decision, *_ in rows if "close call" in decision] == [CLOSE]
    assert [name for name, decision, *_ in rows if "fails a guardrail" in decision] == [BREACH]
    for k, (name, *_) in enumerate(rows):
        tab.value(f"document.querySelectorAll('table a')[{k}].click()")
        tab.until(f"document.querySelector(':target') == {card(name)}")


@pytest.mark.parametrize(
    ("name", "says"),
    [
        (WIN, ["Today’s rule would ship it", "Starting point", "It would not ship if", "Past tests that looked most"]),
        (BREACH, ["fails the guardrail on refunds", "guardrail at +2%", "It would ship if refunds had measured about"]),
        (CLOSE, ["Close call", "no result"]),
        (RUNNING, ["day 3 of 28", "Look again in", "would wait for the test to end"]),
        (BROKEN, ["5.3% off their planned ratio", "left out"]),
    ],
)
def test_a_card_explains_its_decision(tab, path, name, says):
    tab.open(path, DESKTOP)
    text = tab.value(f"{card(name)}.innerText")
    assert [each for each in says if each not in text] == []


def test_a_breach_is_drawn_inside_the_zone_past_its_tolerance(tab, path):
    tab.open(path, DESKTOP)
    left = "getBoundingClientRect().left"
    past = f"(zone => zone.parentNode.querySelector('.measured circle').{left} > zone.{left})"
    assert [tab.value(f"{past}({card(name)}.querySelector('.past-tolerance'))") for name in (WIN, BREACH)] == [
        False,
        True,
    ]


def test_it_fits_a_phone_and_needs_no_network_script_or_path(tab, path):
    tab.open(path, PHONE)
    assert tab.value("document.documentElement.scrollWidth") == PHONE
    assert tab.value("[document.images.length, document.scripts.length]") == [0, 0]
    assert tab.requests() == []
    assert path.parents[1].name not in path.read_text("utf-8")


def test_bad_input_is_refused_with_its_cause_and_leaves_no_page(week, tmp_path):
    with pytest.raises(InputError, match=r"^The run knows the metrics"):
        review(shop()[2], week.assign(metric="other " + week["metric"]), out=tmp_path / "pages")
    assert not (tmp_path / "pages").exists()
    many = pd.concat(week[week["experiment"] == CLOSE].assign(experiment=k) for k in range(MOST_VARIANTS + 1))
    with pytest.raises(InputError, match="up to 200 variants, not 201"):
        Week(shop()[2], many)


def test_a_test_that_has_run_its_length_is_explained_as_finished_and_one_to_stop_has_no_odds(week):
    ended = week[week["experiment"] == WIN].assign(status="running", days=30, planned_days=28)
    harmful = arms_of("harmful", {"conversion": 1, "refund_rate": 30}, status="running", days=8, planned_days=28)
    done, stop = (card.variants[0].explanation for card in Week(shop()[2], pd.concat([ended, harmful])).cards)
    assert "would ship it" in done.today
    assert done.to_change[0].startswith("It would not ship if")
    assert not stop.to_change


def test_a_card_promises_no_launch_that_score_would_refuse():
    flat = {"ltv_90d": -1, "conversion": 0}
    tests = [
        arms_of("harmful", flat | {"refund_rate": 30}, status="running", days=28, planned_days=28),
        arms_of("no guardrail", flat),
        *(arms_of(f"rerun {k}", flat | {"refund_rate": 0}, idea="weak") for k in (1, 2)),
        *(arms_of(f"winner {k}", {"conversion": 5, "refund_rate": 0}, idea="strong") for k in (1, 2)),
    ]
    week = Week(shop()[2], pd.concat(tests))
    said = {card.name: unescaped(" ".join(card.variants[0].explanation.to_change)) for card in week.cards}
    assert said["harmful"] == ""
    assert said["no guardrail"].startswith("It would pass the rule if")
    assert "Even then, it could not ship yet. The guardrail on refunds cannot be checked" in said["no guardrail"]
    assert said["rerun 1"].startswith("Its idea would ship if")
    assert week.decisions.count("its idea ships from another test") == 1


def test_a_week_with_no_usable_test_still_has_its_cards(week):
    (only,) = Week(shop()[2], week[week["experiment"] == BROKEN]).cards
    assert "Cannot tell" in only.variants[0].heading
