"""One small report, as a browser shows it, on a history whose names would do harm if they were not text."""

import json

import numpy as np
import pandas as pd
import pytest
import yaml
from pypdf import PdfReader

from abtails.text import shorten
from tests.report.browser import chromium
from tests.report.own import write_chapter
from tests.support import abtails, report

TITLE = "{{< env HOME >}} <i>a</i> *b* #c @d $e$ می\u200cخواهم"
NAMES = ["</script><img src=x onerror=alert(1)>", "{{< env HOME >}} <!-- &amp;", "Café 検索", "W" * 90]
LONG = "Reorder " + "the checkout steps " * 4 + "with a needle inside " + "and the basket " * 6 + "again"
CURLY, STRAIGHT, BLANK = "Don’t wait", "Won't last", "no result"
GOAL = "proxy {{< meta title >}}"
PHONE, DESKTOP = 390, 1280
OWN = """
from abtails import Action
from abtails.figures.theme import panels

audit, goal = chapter.earlier("audit"), chapter.words.goal
show.say(f"On {goal}, the largest was {audit.units(audit.rows['effect'].max())}. A guardrail held.")
show.figure(panels(2)[0], label="pair", caption=f"Two panels of {goal}.", alt="Two empty panels.")
rows = [{"Name": name} | dict.fromkeys(["Claimed", "Delivered", "Experiments"], "−1.23% (−2.34% to 0.12%)")
        for name in audit.rows["experiment"] if len(name) > 8]
show.say("```\\nscore = 1\\n  + 2 * a\\n```")
show.table(rows, label="wide", caption="A crowded table.")
chapter.finish("It held.", results={}, action=Action("Act.", "Much.", "Little.", 1.0), notes=["Add `area`."])
"""
ROWS = "[...document.querySelectorAll('.searchable tbody tr')]"


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("page")
    effects = np.linspace(-4, 12, 40)
    names = [*NAMES, *(f"test {k}" for k in range(len(NAMES), 40))]
    names[10:14], effects[13] = [LONG, CURLY, STRAIGHT, BLANK], np.nan
    pd.DataFrame({"experiment": names, "metric": GOAL, "effect": effects, "se": 2 + effects % 0.5}).assign(
        date=pd.date_range("2022-03-01", periods=40)
    ).to_csv(folder / "d.csv", index=False)
    params = {"data": str(folder / "d.csv"), "title": TITLE, "source": TITLE, "complete_export": True}
    (folder / "p.yml").write_text(yaml.safe_dump(params))
    assert abtails("copy", "mine", cwd=folder).returncode == 0
    write_chapter(folder / "mine", "own", OWN)
    (folder / "mine/chapters.yml").write_text("summary: [audit, own]\naudit: []\nown: [audit]\nexperiments: [audit]\n")
    return report("p.yml", "--notebooks", "mine", cwd=folder)


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    with chromium(tmp_path_factory.mktemp("profile")) as tab:
        yield tab


@pytest.fixture
def page(browser, run):
    def opened(width):
        browser.open(run / "report.html", width)
        browser.until("document.querySelector('td.is-name')")
        return browser

    return opened


def search(tab, text):
    box = "document.querySelector('.dt-search input')"
    tab.value(f"{box}.value = {json.dumps(text)}; {box}.dispatchEvent(new Event('input'))")
    tab.until(f"{ROWS}.length == 1")
    return tab.value(f"{ROWS}[0].cells[0].textContent")


def test_parameters_stay_text_in_both_formats_and_no_path_shows(page, run):
    tab = page(DESKTOP)
    assert tab.value("[document.title, document.querySelector('h1.title').textContent]") == [TITLE, TITLE]
    pdf = "".join(each.extract_text() for each in PdfReader(run / "report.pdf").pages)
    for text in tab.value("document.body.innerText"), pdf:
        tight = "".join(text.split())
        assert tight.count("".join(TITLE.split()[:-1])) == 4  # As the title and the source, and in the settings.
        assert "".join(f"Two panels of {GOAL}".split()) in tight
        assert "Addarea." in tight
        assert "d.csv" in tight
        assert run.parents[1].name not in tight


@pytest.mark.parametrize(("typed", "name"), list(zip(["onerror", "HOME", "cafe", "WWW"], NAMES, strict=True)))
def test_a_search_finds_a_name_as_it_was_written(page, typed, name):
    assert search(page(DESKTOP), typed) == name


@pytest.mark.parametrize(
    ("typed", "name"),
    [
        (LONG, LONG),
        ("needle", LONG),
        (shorten(LONG, 44), LONG),
        ("Don't", CURLY),
        ("Don’t", CURLY),
        ("“Won’t", STRAIGHT),
    ],
)
def test_a_search_finds_a_long_name_a_shortened_one_and_either_apostrophe(page, typed, name):
    assert search(page(DESKTOP), typed) == shorten(name, 120)


def test_rows_whose_names_match_come_before_those_whose_dates_do(page):
    tab, box = page(DESKTOP), "document.querySelector('.dt-search input')"
    tab.value(f"{box}.value = '22'; {box}.dispatchEvent(new Event('input'))")
    tab.until(f"{ROWS}[0].cells[0].textContent == 'test 22'")
    assert tab.value(f"{ROWS}.length") == 10


def test_a_block_of_code_keeps_its_lines(page):
    assert page(DESKTOP).value("document.querySelector('#sec-own pre').innerText").split("\n")[:2] == [
        "score = 1",
        "  + 2 * a",
    ]


def tap(tab, heading):
    """Where the heading is on the screen, as a finger would."""
    box = f"[...document.querySelectorAll('.searchable th')].find(h => h.textContent == {json.dumps(heading)})"
    tab.value(f"{box}.scrollIntoView({{block: 'center', behavior: 'instant'}})")
    x, y = tab.value(f"(r => [r.left + 10, r.top + r.height / 2])({box}.getBoundingClientRect())")
    for kind in "mousePressed", "mouseReleased":
        tab.call("Input.dispatchMouseEvent", type=kind, x=x, y=y, button="left", clickCount=1)


@pytest.mark.parametrize("width", [PHONE, DESKTOP])
def test_a_heading_sorts_by_value_with_empty_cells_last(page, width):
    tab = page(width)
    for first in "test 39", NAMES[0]:
        tap(tab, "Measured")
        tab.until(f"{ROWS}[0].cells[0].textContent == {json.dumps(first)}")
    assert tab.value(f"{ROWS}[0].querySelector('.is-figure').textContent") == "−4.0"
    for _ in range(2):
        tap(tab, "Experiment")
        tab.value("new Promise(done => setTimeout(done, 100))")
    tab.until(f"{ROWS}[0].cells[0].textContent == {json.dumps(NAMES[1])}")
    assert tab.value(f"{ROWS}.every(row => row.querySelector('.is-note').textContent)")


@pytest.mark.parametrize("width", [PHONE, DESKTOP])
def test_a_row_opens_to_its_own_plot_and_flags_and_closes_again(page, width):
    tab, opened = page(width), "document.querySelector('td.opened')"
    search(tab, "onerror")
    tab.value(f"{ROWS}[0].cells[2].click()")
    tab.until(opened)
    assert [each in tab.value(f"{opened}.innerText") for each in (GOAL, "−4.0")] == [True, True]
    assert tab.value(f"{opened}.querySelectorAll('circle').length") == 2
    assert tab.value(f"{opened}.querySelector('svg').getBoundingClientRect().width") > 100
    assert tab.value("document.documentElement.scrollWidth") == width
    tab.value(f"{ROWS}[0].cells[0].dispatchEvent(new KeyboardEvent('keydown', {{key: 'Enter', bubbles: true}}))")
    tab.until(f"!{opened}")

    search(tab, BLANK)
    tab.value(f"{ROWS}[0].cells[0].click()")
    tab.until(f"{opened}?.innerText.includes('Left out')")


def test_every_link_leads_somewhere_and_terms_are_linked_outside_names(page):
    tab = page(DESKTOP)
    targets = tab.value("[...document.querySelectorAll('a[href^=\"#\"]')].map(a => a.hash.slice(1))")
    assert {"sec-own", "term-guardrail", "appendix-glossary"} <= set(targets)
    assert set(targets) <= set(tab.value("[...document.querySelectorAll('[id]')].map(e => e.id)"))
    assert tab.value("[...document.querySelectorAll('#sec-own a.term')].map(a => a.textContent)") == ["guardrail"]


def test_a_phone_shows_contents_whole_tables_and_stacked_panels(page):
    tab, figure = page(PHONE), "document.querySelector('#fig-pair img')"
    search(tab, "WWW")
    assert tab.value("document.documentElement.scrollWidth") == PHONE
    cells = "[...document.querySelectorAll('td, th, img')]"
    assert tab.value(f"Math.max(...{cells}.map(cell => cell.getBoundingClientRect().right))") <= PHONE
    assert tab.value(f"{figure}.height > {figure}.width")
    tab.value("scrollTo({top: 2000, behavior: 'instant'}); document.elementFromPoint(50, 15).click()")
    assert tab.value("document.querySelector('details.contents').open")
    tab.value("document.querySelector('details.contents a[href=\"#sec-own\"]').click()")
    tab.until("Math.abs(document.getElementById('sec-own').getBoundingClientRect().top) < 80")
    assert not tab.value("document.querySelector('details.contents').open")
    assert page(DESKTOP).value(f"{figure}.height < {figure}.width")
    assert tab.value(
        "(table => table.offsetWidth <= table.parentNode.clientWidth)(document.querySelector('.searchable'))"
    )


def test_the_page_makes_no_request(page):
    tab = page(PHONE)
    search(tab, "onerror")
    assert tab.requests() == []
    tab.value("new Promise(done => Object.assign(new Image(), {onerror: () => done(), src: 'absent.png'}))")
    assert len(tab.requests()) == 1
