"""The two papers' fits of one history. They describe it and reproduce the papers; no decision rests on them."""

from abtails.analysis.audited import Audited


class Described(Audited):
    """An audited history, with the papers' fits."""
