"""Numbers, names and tables as Markdown. The names here are public."""

from abtails.text.markdown import Markup, escape, listing, prose, quoted, shorten
from abtails.text.numbers import DASH, PLAIN, SHARE, Units, count, number, p_value, percent, with_error
from abtails.text.wording import Wording

__all__ = [
    "DASH", "PLAIN", "SHARE", "Markup", "Units", "Wording", "count", "escape", "listing", "number", "p_value",
    "percent", "prose", "quoted", "shorten", "with_error",
]  # fmt: skip
