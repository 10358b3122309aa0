"""Which arm of each experiment is the control. The order of the rows decides only when the user says so."""

import re
from collections.abc import Collection, Sequence
from functools import lru_cache

import numpy as np
import pandas as pd

from abtails.data.read.frames import column, series, within
from abtails.data.read.names import matching, words_of
from abtails.data.read.sheet import UndecidedError
from abtails.errors import InputError
from abtails.parameters.data import FIRST

Control = list[str] | dict[str, str]
"""The parameter `control`: the names of controls, or `FIRST`."""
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
# In place of a blank `is_control`, which as NaN would not equal itself.
_UNMARKED = -1.0


def control_names(control: Control) -> list[str]:
    return control if isinstance(control, list) else []


@lru_cache(maxsize=4096)
def control_word(name: str) -> str | None:
    """The word that makes `name` a control's and nothing else, as in "Control group" or "control_2"."""
    match = _PLAIN.fullmatch(words_of(name))
    return match[1] if match and "+" not in name else None


def usual_control(name: str) -> bool:
    """Whether `name` is the control's half of a pair such as A against B, or off against on."""
    return _label(name) in _AGAINST.keys() - {"c"}


def called_control(variants: pd.Series, names: Collection[str] = ()) -> pd.Series:
    """The rows whose arm has one of the `names` that the user gave, or plainly says control."""
    wanted = {name.casefold() for name in names}
    return matching(variants, lambda name: name.casefold() in wanted or control_word(name))


def labelled_control(variants: pd.Series) -> pd.Series:
    """The rows whose arm says control in or before brackets, as "Blue (control)" and "Control (current)" do."""
    return matching(variants, lambda name: any(map(control_word, re.split(r"[()\[\]]", name))))


def rank_controls(frame: pd.DataFrame, control: Control) -> tuple[pd.Series, int]:
    """For each arm's row, 0 for a treatment, 1 for the control, and more for a further control.

    Also returns the number of experiments in which only the order of the rows says which is the control.
    """
    wanted = {name.casefold() for name in control_names(control)}
    variants = frame["variant"].unique()
    if wanted and not wanted & {name.casefold() for name in variants}:
        some = list(variants[:10])
        raise InputError(f"`control` is {control}, but no variant has such a name. The variants include {some}.")
    marks = series(frame, "is_control")
    grouped = marks.groupby([frame["experiment"], frame["variant"]], observed=True, sort=False)
    arms = grouped.max()
    if (clash := arms > grouped.min()).any():
        experiment, variant = arms.index[int(clash.argmax())]
        raise InputError(f"`is_control` is both true and false for {variant!r} in experiment {experiment!r}.")

    listed = arms.fillna(_UNMARKED).reset_index().to_numpy().tolist()
    tests: dict[str, dict[str, float]] = {}
    for experiment, variant, mark in listed:
        tests.setdefault(experiment, {})[variant] = mark
    # Most experiments name their arms alike, so each set of arms is judged once, in the first experiment that has it.
    first_with: dict[tuple[tuple[str, float], ...], str] = {}
    like = {test: first_with.setdefault(tuple(marked.items()), test) for test, marked in tests.items()}
    chosen, guessed = _choose({test: tests[test] for test in first_with.values()}, wanted, control == FIRST)

    rank = {(test, name): i for test, found in chosen.items() for i, name in enumerate(found, start=1)}
    ranks = np.array([rank.get((like[experiment], variant), 0) for experiment, variant, _ in listed])
    by_position = sum(test in guessed for test in like.values())
    return pd.Series(ranks[grouped.ngroup().to_numpy()], index=frame.index), by_position


def _choose(
    tests: dict[str, dict[str, float]], wanted: set[str], otherwise_first: bool
) -> tuple[dict[str, list[str]], set[str]]:
    """Each experiment's controls, given its arms' marks, and the experiments in which the first arm was taken."""
    chosen = {experiment: _stated(experiment, marked, wanted) for experiment, marked in tests.items()}
    # Where A is tried against a control, a test of A and B alone may have lost its control's rows.
    tried = {name for test, found in chosen.items() if found for name in tests[test] if name not in found}
    conventional = not any(re.fullmatch(p, _label(name)) for name in wanted for p in _AGAINST.values() if p != ".*")
    by_position = set()
    for experiment, marked in tests.items():
        names = list(marked)
        if chosen[experiment] or len(names) == 1 or all(mark == 0 for mark in marked.values()):
            continue
        if otherwise_first:
            chosen[experiment] = names[:1]
            by_position.add(experiment)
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
    return chosen, by_position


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


def against_others(frame: pd.DataFrame, control: Control) -> pd.Series:
    """The rows whose `compared_with` is not their experiment's control."""
    given = frame[frame["compared_with"] != ""]
    if given.empty:
        return pd.Series(False, frame.index)
    spelling = {name.casefold(): name for name in frame["variant"].cat.categories}
    written = given["compared_with"]
    reference = written.map({name: spelling.get(name.casefold(), name) for name in written.unique()})
    rank = _rank_references(given, reference, control)
    # Of two controls, a variant is compared with the first that it met.
    best = within(rank.where(rank > 0), "min", given["experiment"], given["variant"])
    return (rank != best).reindex(frame.index, fill_value=False)


def _rank_references(frame: pd.DataFrame, reference: pd.Series, control: Control) -> pd.Series:
    """The rank among its experiment's controls, or 0, of the arm that each row was compared with."""
    experiment = frame["experiment"]
    # An arm with which all the rows of an experiment are compared is its control, unless only another is called so.
    sole = within(reference, "nunique", experiment) == 1
    names = control_names(control)
    reversed_pair = called_control(frame["variant"], names) & ~called_control(reference, names)
    sole &= ~within(reversed_pair, "any", experiment)
    references = pd.DataFrame({"experiment": experiment, "variant": reference, "is_control": np.where(sole, 1, np.nan)})
    compared = frame[["experiment", "variant"]].assign(is_control=column(frame, "is_control"))
    arms = pd.concat([references, compared[~sole]], ignore_index=True)
    present = {name.casefold() for name in arms["variant"].unique()}
    rank, _ = rank_controls(arms, [name for name in names if name.casefold() in present] if names else control)
    return rank.iloc[: len(frame)].set_axis(frame.index)
