"""Exports that compare each arm with every other, of which only the comparisons with the control count."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd

from abtails.reader import spread, synonyms, values
from abtails.reader.control import Choice, called_control, rank_controls
from abtails.reader.layout import Layout
from abtails.reader.sheet import Sheet


def reference_column(sheet: Sheet, layout: Layout) -> str | None:
    """The unused column, if any, that says what each row was compared with.

    Either its header says so, or it names a treatment of the row's experiment somewhere but never the row's own, as
    a column of winners would.
    """
    used = layout.used
    if layout.shape == "arms" or "variant" not in used or "compared_with" in used:
        return None
    if used["variant"] not in sheet.cells or not (unused := layout.unused(sheet)):
        return None
    if by_header := synonyms.candidates(unused).get("compared_with"):
        return by_header[0]
    variants = values.text(sheet, used["variant"])
    in_file = used["experiment"] in sheet.cells
    experiments = values.text(sheet, used["experiment"]) if in_file else pd.Series("", variants.index)
    treated = ~called_control(variants, Choice()) & (variants != "")
    treatments = variants[treated].unique()
    for name in unused:
        # Numbers would match numbered variants by chance, so for them the header must give a hint.
        hinted = bool(re.search("base|control|ref|compar|against", name, re.IGNORECASE))
        if sheet.cells[name].dtype.kind != "O" and not hinted:
            continue
        others = values.tidy(sheet.cells[name])
        named = others.isin(treatments) & (others.str.contains(r"[^\d.,]") | hinted)
        if named.any() and not (others == variants)[treated].any():
            arms = pd.MultiIndex.from_arrays([experiments, variants])
            if pd.MultiIndex.from_arrays([experiments[named], others[named]]).isin(arms).any():
                return name
    return None


def against_others(frame: pd.DataFrame, choice: Choice) -> pd.Series:
    """The rows whose `compared_with` is not their experiment's control."""
    given = frame[frame["compared_with"] != ""]
    if given.empty:
        return pd.Series(False, frame.index)
    spelling = {name.casefold(): name for name in frame["variant"].cat.categories}
    written = given["compared_with"]
    reference = written.map({name: spelling.get(name.casefold(), name) for name in written.unique()})
    rank = _rank_references(given, reference, choice)
    # Of two controls, a variant is compared with the first that it met.
    best = rank.where(rank > 0).groupby([given["experiment"], given["variant"]], observed=True).transform("min")
    return (rank != best).reindex(frame.index, fill_value=False)


def _rank_references(frame: pd.DataFrame, reference: pd.Series, choice: Choice) -> pd.Series:
    """The rank among its experiment's controls, or 0, of the arm that each row was compared with."""
    experiment = frame["experiment"]
    # An arm with which all the rows of an experiment are compared is its control, unless only another is called so.
    sole = reference.groupby(experiment, observed=True).transform("nunique") == 1
    reversed_pair = called_control(frame["variant"], choice) & ~called_control(reference, choice)
    sole &= ~reversed_pair.groupby(experiment, observed=True).transform("any")
    references = pd.DataFrame({"experiment": experiment, "variant": reference, "is_control": np.where(sole, 1, np.nan)})
    compared = frame[["experiment", "variant"]].assign(is_control=spread.column(frame, "is_control"))
    arms = pd.concat([references, compared[~sole]], ignore_index=True)
    present = {name.casefold() for name in arms["variant"].unique()}
    choice = replace(choice, names=[name for name in choice.names if name.casefold() in present])
    rank, _ = rank_controls(arms, choice)
    return rank.iloc[: len(frame)].set_axis(frame.index)
