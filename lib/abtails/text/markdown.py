"""Markdown for Quarto, in which text from the data stays text."""

import re
import string
from collections.abc import Iterable, Mapping, Sequence

_PUNCTUATION = re.compile(f"([{re.escape(string.punctuation)}])")
_LONGEST_NAME = 48
# Quarto runs shortcodes even in code, so only what looks like a key or a column is kept as code.
_KEY = re.compile(r"`((?![^`]*\{\{)[\w .,:=/*'\"{}\[\]-]+)`")
# Python calls these unprintable, but Persian and emoji are spelt with them.
_JOINERS = {"\u200c", "\u200d", *map(chr, range(0xE0020, 0xE0080))}


class Markup(str):
    """Markdown that is safe as it stands, and that a table will not escape."""


def escape(text: object) -> Markup:
    r"""Text on one line, with nothing left that Markdown, HTML or a Quarto shortcode would act on.

    >>> print(escape("*new* checkout"))
    \*new\* checkout
    """
    return text if isinstance(text, Markup) else Markup(_PUNCTUATION.sub(r"\\\1", one_line(text)))


def unescaped(markdown: str) -> str:
    """Escaped text as plain text again."""
    return re.sub(r"\\(.)", r"\1", markdown)


def prose(text: object) -> Markup:
    r"""Plain sentences, or a `Withheld`, escaped except that keys in backticks stay as code.

    >>> print(prose("Name the `goal` <first>"))
    Name the `goal` \<first\>
    """
    pieces = _KEY.split(one_line(text))
    return Markup("".join(f"`{p}`" if k % 2 else _PUNCTUATION.sub(r"\\\1", p) for k, p in enumerate(pieces)))


def shorten(text: object, longest: int = _LONGEST_NAME) -> str:
    """A name that fits in a table or on an axis, keeping both of its ends.

    >>> shorten("A new checkout for returning users", 18)
    'A new checko…users'
    """
    line = one_line(text)
    return line if len(line) <= longest else f"{line[: longest * 2 // 3]}…{line[-(longest // 3 - 1) :]}"


def metric_name(metric: str) -> str:
    """A metric as a sentence can use it: a bare number would read as a quantity."""
    if metric == "metric":
        return "the metric"
    return shorten(metric) if any(character.isalpha() for character in metric) else f"metric {shorten(metric)}"


def listing(items: Iterable[str], word: str = "and", *, most: int | None = None) -> str:
    """Items as a sentence lists them. Past the `most` that it should name, the rest are counted.

    >>> listing(["clicks", "orders", "revenue"], "or"), listing("abcde", most=2)
    ('clicks, orders or revenue', 'a, b and 3 others')
    """
    named = list(items)
    if most and len(named) > most + 1:
        named[most:] = [f"{len(named) - most:,} others"]
    *first, last = named
    return f"{', '.join(first)} {word} {last}" if first else last


def quoted(name: object) -> Markup:
    """A user's name for something, shortened and in quotation marks, as Markdown.

    >>> quoted("New checkout")
    '“New checkout”'
    """
    return Markup(f"“{escape(shorten(name))}”")


def pipe_table(rows: Sequence[Mapping[str, object]], *, text_columns: int) -> str:
    """A table with a column for each key. The first `text_columns` are aligned left, and the rest right."""
    columns = list(dict.fromkeys(key for row in rows for key in row))
    cells = [[row.get(column, "") for column in columns] for row in rows]
    cells = [[f"{cell:,}" if isinstance(cell, int) else cell for cell in row] for row in cells]
    widths = []
    for k, column in enumerate(columns):
        texts = [str(row[k]) for row in cells]
        word = max((len(word) for text in (column, *texts) for word in text.split()), default=1)
        widths.append(max(min(word, 22), min(max(map(len, texts)), 34), min(len(column) // 2, 14)) + 2)
    # Pandoc fills the page, in the proportions of these rules, only if they are longer than a line of text.
    dashes = ["-" * width * (1 + 80 // sum(widths)) for width in widths]
    rules = [f":{rule}" if k < text_columns else f"{rule}:" for k, rule in enumerate(dashes)]
    header, *body = ("| " + " | ".join(map(escape, row)) + " |" for row in [list[object](columns), *cells])
    return "\n".join([header, "|" + "|".join(rules) + "|", *body])


def one_line(text: object) -> str:
    """Text with its spaces collapsed, and with no control characters."""
    return "".join(each for each in " ".join(str(text).split()) if each.isprintable() or each in _JOINERS)
