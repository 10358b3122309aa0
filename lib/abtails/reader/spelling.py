"""Names that differ only in letter case or typesetting, which would silently split one thing in two."""

import unicodedata
from collections.abc import Collection

import pandas as pd

_TYPESET = str.maketrans("‐‑–—‘’“”", "----''\"\"")


def one_spelling(frame: pd.DataFrame, field: str, within: list[str], preferred: Collection[str] = ()) -> pd.Series:
    """The column `field`, with each name in its `preferred` spelling, or else its commonest.

    Two spellings on rows that agree on all of `within` name two things, and stay as they are.
    """
    names = frame[field]
    counts = names.value_counts().sort_index().sort_values(ascending=False, kind="stable")
    folded = pd.Series(
        [unicodedata.normalize("NFKC", n).casefold().translate(_TYPESET).rstrip(".") for n in counts.index],
        counts.index,
    )
    folded = folded[folded.duplicated(keep=False)]
    if folded.empty:
        return names
    if within:
        rows = frame.loc[names.isin(folded.index), [*within, field]].drop_duplicates()
        rows[field] = rows[field].map(folded)
        folded = folded[~folded.isin(rows.loc[rows.duplicated(), field])]
    chosen: dict[str, str] = {}
    for name in sorted(folded.index, key=lambda name: name not in preferred):
        chosen.setdefault(folded[name], name)
    return names.replace({name: chosen[key] for name, key in folded.items()})
