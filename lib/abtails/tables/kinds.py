"""The kinds of ideas, in words."""

from abtails.advice.release.kinds import Kind
from abtails.text import Wording, escape, listing, shorten


def kind_in_words(kind: Kind, words: Wording) -> str:
    """Such as "lifts payers and lowers spend, mostly in Store".

    >>> kind_in_words(analysis.kinds[0], words)
    'l...s ...'
    """
    moved: dict[str, list[str]] = {}
    for metric in kind.moves:
        verb = "lifts" if kind.effects[metric].sign == words.sign(metric) else "lowers"
        moved.setdefault(verb, []).append(escape(words.own(metric)))
    joint = " and " if len(kind.moves) == len(moved) else ", and "
    said = joint.join(f"{verb} {listing(names)}" for verb, names in moved.items())
    said += "" if kind.one_way else ", or does the reverse"
    return said + (f", mostly in {escape(shorten(kind.area))}" if kind.area else "")
