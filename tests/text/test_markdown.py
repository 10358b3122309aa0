import pytest

from abtails import Withheld
from abtails.text import escape, prose


@pytest.mark.parametrize("word", ["می\u200cخواهم", "👩\u200d🔬", "❤\ufe0f"])
def test_joiners_survive(word):
    assert escape(word) == word


def test_control_characters_do_not():
    assert escape("a\u202e\x00b\n c") == "ab c"


def test_prose_keeps_keys_as_code_and_nothing_else():
    assert prose(Withheld("No *goal*", "Set `audit.worksheet`")) == r"No \*goal\* Set `audit.worksheet`"
    assert prose("`{{< env HOME >}}`") == escape("`{{< env HOME >}}`")
    assert prose("`a`{=html}") == r"`a`\{\=html\}"
