"""Which arm of each experiment is the control. The order of the rows decides only when the user says so."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
import pandas as pd

from abtails.errors import InputError
from abtails.history import spread, synonyms, values
from abtails.history.layout import Layout
from abtails.history.sheet import Sheet, UndecidedError, words_of

FIRST = {"otherwise": "first"}
"""The value of `control` that lets the order of the rows decide."""

_CONTROL = "control|ctrl|ctl|baseline|original|contr[oô]le|controllo|kontroll?e?(?:gruppe)?"
_FILLER = "the|first|second|extra|aa|group|grp|arm|variant|variation|version|cell|bucket"
_PLAIN = re.compile(rf"(?:(?:{_FILLER}|\d+|[a-z]) )*({_CONTROL})(?:group)?(?: (?:{_FILLER}|\d+|[a-z]))*")
_PARTS = re.compile(r"[():\[\]|/]|\s[-–—]\s")
_LABEL = re.compile(rf"(?:(?:{_FILLER}|var|v|flag|feature) )?(.*)")
# A name that is the control when every other arm's name matches the pattern beside it.
_AGAINST = {
    "a": "[b-z]",
    "0": r"\d+",
    "c": r"t(?: \d+)?",
    "off": "on(?: .*)?",
    "false": "true",
    "disabled": "enabled",
    "old": "new(?: .*)?",
    "champion": "challenger(?: .*)?",
    "holdout": ".*",
    "holdback": ".*",
}


@dataclass(frozen=True)
class Choice:
    """What the user said of the control."""

    names: Sequence[str] = ()
    otherwise_first: bool = False


@lru_cache(maxsize=4096)
def control_word(name: str) -> str | None:
    """The word that makes `name` a control's and nothing else, as in "Control group" or "control_2"."""
    match = _PLAIN.fullmatch(words_of(name))
    return match[1] if match and "+" not in name else None


def usual_control(name: str) -> bool:
    """Whether `name` is the control's half of a pair such as A against B, or off against on."""
    return _label(name) in _AGAINST.keys() - {"c"}


def called_control(variants: pd.Series, choice: Choice) -> pd.Series:
    """The rows whose arm has a name that the user gave, or that plainly says control."""
    wanted = {name.casefold() for name in choice.names}
    return variants.isin([name for name in variants.unique() if name.casefold() in wanted or control_word(name)])


def labelled_control(variants: pd.Series) -> pd.Series:
    """The rows whose arm says control in or before brackets, as "Blue (control)" and "Control (current)" do."""
    return variants.isin([name for name in variants.unique() if any(map(control_word, re.split(r"[()\[\]]", name)))])


def rank_controls(frame: pd.DataFrame, choice: Choice) -> tuple[pd.Series, int]:
    """For each arm's row, 0 for a treatment, 1 for the control, and more for a further control.

    Also returns the number of experiments in which only the order of the rows says which is the control.
    """
    wanted = {name.casefold() for name in choice.names}
    if wanted and not wanted & {name.casefold() for name in frame["variant"].unique()}:
        some = list(frame["variant"].unique()[:10])
        raise InputError(
            f"`control` is {list(choice.names)}, but no variant has such a name. The variants include {some}."
        )
    marks = frame.get("is_control", pd.Series(np.nan, index=frame.index))
    grouped = marks.groupby([frame["experiment"], frame["variant"]], observed=True, sort=False)
    arms = grouped.max()
    if (clash := arms > grouped.min()).any():
        experiment, variant = arms.index[int(clash.argmax())]
        raise InputError(f"`is_control` is both true and false for {variant!r} in experiment {experiment!r}.")
    tests: dict[str, dict[str, float]] = {}
    for experiment, variant, mark in arms.reset_index().to_numpy():
        tests.setdefault(experiment, {})[variant] = mark

    chosen = {experiment: _stated(experiment, marked, wanted) for experiment, marked in tests.items()}
    # Where A is tried against a control, a test of A and B alone may have lost its control's rows.
    tried = {name for test, found in chosen.items() if found for name in tests[test] if name not in found}
    conventional = not any(re.fullmatch(p, _label(name)) for name in wanted for p in _AGAINST.values() if p != ".*")
    by_position = 0
    for experiment, marked in tests.items():
        names = list(marked)
        if chosen[experiment] or len(names) == 1 or all(mark == 0 for mark in marked.values()):
            continue
        if choice.otherwise_first:
            chosen[experiment] = names[:1]
            by_position += 1
        elif conventional and (name := _by_convention(names)) and name not in tried and marked[name] != 0:
            chosen[experiment] = [name]
        elif not wanted:
            raise UndecidedError(
                f"Experiment {experiment!r} has the arms {sorted(names)[:10]}, and nothing says which is the "
                "control. List the controls' names under `control`, or add a column `is_control`. If the "
                "control always comes first, write `control: {otherwise: first}`.",
                "control",
                FIRST,
            )
    rank = {(test, name): i for test, found in chosen.items() for i, name in enumerate(found, start=1)}
    ranks = np.array([rank.get(arm, 0) for arm in arms.index])
    return pd.Series(ranks[grouped.ngroup().to_numpy()], index=frame.index), by_position


def _stated(experiment: str, marked: dict[str, float], wanted: set[str]) -> list[str]:
    """The controls that `control`, `is_control` or the arms' own names state, in that order."""
    found = [name for name in marked if name.casefold() in wanted]
    if not found and (flagged := [name for name, mark in marked.items() if mark == 1]):
        return sorted(flagged, key=words_of)
    free = [name for name, mark in marked.items() if mark != 0]
    found = (
        found
        or [name for name in free if control_word(name)]
        or [name for name in free if any(map(control_word, _PARTS.split(name)))]
    )
    word = control_word(found[0]) if found else None
    # "Control 2" is a second control, but "Original 2" or "Control v2" may be a new version of the first.
    twins = [name for name in marked if control_word(name) == word]
    if word in (None, "original") or any(re.search(r"\bv(?:ersion)? \d", words_of(name)) for name in twins):
        twins = found[:1]
    if not set(found) <= set(twins):
        raise InputError(
            f"Experiment {experiment!r} has two arms that could be the control, among {sorted(found)}. "
            "Name one with `control`, or mark both in a column `is_control`."
        )
    return sorted(twins, key=lambda name: (name not in found, len(name), words_of(name)))


def _label(name: str) -> str:
    return _LABEL.sub(r"\1", words_of(name.removesuffix(".0")), count=1)


def _by_convention(names: Sequence[str]) -> str | None:
    labels = {name: _label(name) for name in names if not name.startswith("-")}
    for name, label in labels.items() if len(labels) == len(names) else ():
        others = (labels[other] for other in names if other != name)
        # Beside A and B, a holdout may be no part of the test.
        if (
            label in _AGAINST
            and (len(names) == 2 or _AGAINST[label] != ".*")
            and all(re.fullmatch(_AGAINST[label], other) for other in others)
        ):
            return name
    return None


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
