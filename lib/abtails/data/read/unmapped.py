"""Columns that nobody mapped, but without which the data would be misread in silence."""

import re
from collections.abc import Collection, Mapping

import pandas as pd

from abtails.data.read.control import called_control, usual_control
from abtails.data.read.frames import group, within
from abtails.data.read.intervals import SEQUENTIAL, says_sequential
from abtails.data.read.launches import launch_column
from abtails.data.read.layout import Layout
from abtails.data.read.names import called, candidates, matching, words_of
from abtails.data.read.sheet import YES_NO, Sheet, UndecidedError, is_missing, tidy
from abtails.parameters.columns import DENOMINATORS, RATIO, SIDES
from abtails.parameters.data import DataParameters

_METHOD = re.compile(r"\b(?:method\w*|analysis|engine|inference|stat\w*|type|mode|design|framework|approach|testing)\b")


def check_unused_columns(sheet: Sheet, layout: Layout, settings: DataParameters, *, partial: bool) -> dict[str, str]:
    """Refuse an unused column that may change the answer. Return, under our names, those whose meaning is sure."""
    mapping = settings.columns
    if not (partial or "shipped" in mapping or "shipped" in layout.used):
        _refuse_unmapped_launches(sheet, layout)
    if layout.shape != "effects" and not settings.preset:
        _refuse_unread_denominators(sheet, layout, mapping)
    if layout.shape == "effects" and not settings.preset and "sequential" not in {*mapping, *layout.used}:
        _refuse_unmapped_sequential(sheet, layout)
    if mapping.get("compared_with", "") is not None and (name := reference_column(sheet, layout)):
        return {"compared_with": name}
    return {}


def _refuse_unmapped_launches(sheet: Sheet, layout: Layout) -> None:
    """Without the record, launches are guessed from significance, which can multiply the total."""
    if found := launch_column(sheet, layout.unused(sheet), layout.used):
        name = found.name
        raise UndecidedError(
            f"{sheet.name or 'The data'}: the column {name!r} seems to say what was launched. To count the launches "
            f"from it, write `columns: {{shipped: {name!r}}}`. If it does not, write `columns: {{shipped: null}}`.",
            "columns.shipped",
        )


def _refuse_unmapped_sequential(sheet: Sheet, layout: Layout) -> None:
    """A sequential test's interval and p-value would pass for those of an error that is half as large again."""
    if layout.used.keys() & {"se", "effect_variance", "statistic"}:
        return
    for name in layout.unused(sheet):
        words = tidy(sheet.cells[name])
        is_flag = re.fullmatch(SEQUENTIAL, words_of(name)) and says_sequential(words).any()
        if is_flag or (_METHOD.search(words_of(name)) and called(words, SEQUENTIAL).any()):
            raise UndecidedError(
                f"{sheet.name or 'The data'}: the column {name!r} seems to mark sequential tests, whose always-valid "
                "intervals and p-values do not give the standard error. Export the standard errors, or each arm's "
                f"users, mean and deviation. To leave those tests out instead, write "
                f"`columns: {{sequential: {name!r}}}`. If their intervals are fixed-horizon ones, write "
                "`columns: {sequential: null}`.",
                "columns.sequential",
            )


def _refuse_unread_denominators(sheet: Sheet, layout: Layout, mapping: Mapping[str, str | None]) -> None:
    """Refuse a denominator that lacks the other sums of the delta method, or that was left unmapped."""
    sides = SIDES if layout.shape == "comparisons" else ("",)
    needed = [side + field for side in sides for field in RATIO]

    def refusal(name: str, field: str, found: Mapping[str, str]) -> UndecidedError:
        lacking = ", ".join(f"`{each}`" for each in needed if each not in found)
        return UndecidedError(
            f"{sheet.name or 'The data'}: the column {name!r} seems to belong to a ratio metric. To "
            f"read the ratio, map these sums over users under `columns`: {lacking}. To read the other columns "
            f"without it, write `columns: {{{field}: null}}`.",
            f"columns.{field}",
        )

    parts = list(layout.parts.values())
    for part in parts:
        for field in DENOMINATORS:
            if field in part and not part.keys() >= set(needed):
                raise refusal(part[field], field, part)
    if any(mapping.get(field, "") is None or field in part for field in DENOMINATORS for part in parts):
        return
    # A sum of products gives a ratio away, whatever its denominator is called.
    products = [name for part in parts for field, name in part.items() if field.endswith("sum_product")]
    for name in [*products, *filter(_of_a_ratio, layout.unused(sheet))]:
        users = (sheet.text(part[side + "n"]) for part in parts for side in sides)
        cells = sheet.text(name)
        given = ~is_missing(cells) & ~cells.str.fullmatch(r"0(?:[.,]0+)?")
        if not any((cells == counts)[given].all() for counts in users):
            raise refusal(name, sides[0] + "denominator_sum", parts[0])


def _of_a_ratio(header: str) -> bool:
    says_denominator = bool(re.search(r"\bden(?:om(?:inators?)?)?\b", words_of(header)))
    return says_denominator or any(field.endswith("sum_product") for field in candidates([header]))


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
    if by_header := candidates(unused).get("compared_with"):
        return by_header[0]
    variants = sheet.text(used["variant"])
    in_file = used["experiment"] in sheet.cells
    experiments = sheet.text(used["experiment"]) if in_file else pd.Series("", variants.index)
    treated = ~called_control(variants) & (variants != "")
    treatments = variants[treated].unique()
    for name in unused:
        # Numbers would match numbered variants by chance, so for them the header must give a hint.
        hinted = bool(re.search("base|control|ref|compar|against", name, re.IGNORECASE))
        if sheet.cells[name].dtype.kind != "O" and not hinted:
            continue
        others = tidy(sheet.cells[name])
        named = others.isin(treatments) & (others.str.contains(r"[^\d.,]") | hinted)
        if named.any() and not (others == variants)[treated].any():
            arms = pd.MultiIndex.from_arrays([experiments, variants])
            if pd.MultiIndex.from_arrays([experiments[named], others[named]]).isin(arms).any():
                return name
    return None


def check_unnamed_arms(sheet: Sheet, keys: pd.DataFrame, settled: Collection[str]) -> None:
    """Refuse a column that names the control, or that sorts nearly every experiment into sets of arms.

    Arms without a `variant` are told apart by position alone, so no conflict ever shows an unmapped column. The rows
    of another metric or day would pass for further treatments, and a treatment that is listed first for the control.

    `keys` holds, for each row, the mapped columns that already separate one set of arms from another.
    The columns in `settled` are those, and the measures.
    """
    test = group(keys, keys.columns)

    def parts_the_arms(marks: pd.Series) -> bool:
        return _mostly(marks.groupby(test).nunique() > 1)

    for name in sheet.distinct_headers:
        if name in settled:
            continue
        words = tidy(sheet.cells[name])
        control = called_control(words)
        if parts_the_arms(control):
            problem = f"this names the control arm. Write `columns: {{variant: {name}}}`."
            raise sheet.refuse(control.idxmax(), name, problem)
        field, marked = _marked_controls(name, words)
        if parts_the_arms(marked):
            for row in words.index[marked & ~within(marked, "first", test)][:1]:
                problem = f"this marks a control that is not listed first. Write `columns: {{{field}: {name}}}`."
                raise sheet.refuse(row, name, problem)
        sets = words.groupby([test, words]).size().groupby(level=0)
        if _mostly((sets.size() > 1) & (sets.min() > 1)):
            problem = (
                "this sorts each experiment's rows into several sets of arms. Map it under `columns` as the "
                "`metric` or the `snapshot`, or pick one value with `filters.keep`. If the rows really are "
                "all arms of one test, add a `variant` column."
            )
            raise sheet.refuse(words.index[0], name, problem)


def _marked_controls(header: str, words: pd.Series) -> tuple[str, pd.Series]:
    """Our name for a column, and the rows that it would make controls. A 0 or a 1 says nothing without the header."""
    fields, flags = candidates([header]), words.str.lower().astype(object).map(YES_NO)
    if "is_control" in fields:
        return "is_control", flags == 1
    may_be_names = (flags.isna() & words.str.contains("[A-Za-z]")) | ("variant" in fields)
    return "variant", matching(words, usual_control) & may_be_names


def _mostly(holds: pd.Series) -> bool:
    return bool(holds.mean() > 0.8)
