"""A column of decisions, in the words that people use, or as the winner's name."""

import re
from collections.abc import Collection

import numpy as np
import pandas as pd

from abtails.reader import values
from abtails.reader.control import control_word
from abtails.reader.header import words_of
from abtails.reader.sheet import Sheet, UndecidedError

_LAUNCH = (
    "ship(?:ped)?|launch(?:ed)?|roll(?:ed)? ?out|releas(?:e|ed)|deploy(?:ed)?|implement(?:ed)?|adopt(?:ed)?"
    "|productioni[sz]ed|promoted|(?:went |go )?live|in production"
)
_HOW = r"(?: it| to (?:all|everyone|100|prod|production)(?: users)?|(?: on)? \d{4} \d\d \d\d)?"
_KEPT = "kept|keep|go|approved?|made permanent"
_YES = rf"(?:fully )?(?:{_LAUNCH}){_HOW}|{_KEPT}|won|wins?|winner"
_NO = (
    rf"(?:no|not|never|un|do not|don t|dont|did not|didn t|won t) ?(?:{_YES}|decision|difference|effect|change)"
    rf"|(?:(?:{_LAUNCH}) (?:then |and |but )?)?(?:roll(?:ed)? ?back|revert(?:ed)?)(?: to control)?"
    "|kill(?:ed)?|abandon(?:ed)?|declined?|denied|(?:kept|keep|left) as is"
    "|abort(?:ed)?|discard(?:ed)?|drop(?:ped)?|reject(?:ed)?|cancell?ed|shelved|scrapped|stop(?:ped)?|iterate|rerun"
    "|retest|los[ts]|lose|loser|inconclusive|flat|neutral|tie|draw|not significant|neither|none|dnf|hold|on hold"
    "|running|in progress|pending|undecided|tbd"
)
_FLAGS = {words_of(word): flag for word, flag in values.FLAGS.items()}
_AROUND = re.compile(rf"^(?:{_YES}) | (?:{_YES})$")
_TREATMENT = re.compile("(?:variant|variation|treatment|test|challenger|new)(?: [1b])?|b")
_HEADER = re.compile(
    r"(?:(?:is|was|has|did|it|this|we|been|final|product|experiment|test|variant|variation|arm) )*"
    rf"(?:(?:(?:{_LAUNCH}){_HOW}|winner|winning|chosen|made permanent)"
    r"(?: (?:decision|status|flag|y n|variant|variation|arm|group|name|id))*|decision(?: made| taken)?|go no go)"
)
_OUTCOME = re.compile(r"(?:(?:final|experiment|test) )?(?:outcome|result|verdict|conclusion|action)(?: taken)?")
_SAMPLE = 20_000


def read_launches(sheet: Sheet, column: str, variants: pd.Series | None, experiments: pd.Series) -> pd.Series:
    """1 for a row whose variant was launched, 0 for one that was not, and NaN where the column is silent."""
    words = values.text(sheet, column)
    meaning = {word: _meaning(word) for word in words.unique()}
    flags = words.astype(object).map(meaning).astype(float)
    silent = values.is_missing(words) & flags.isna()
    header = words_of(column).split()
    # With variants called 0, 1 and 2, a winner of 1 is a name and not a yes.
    of_names = (
        variants is not None
        and bool({"winning", "winner", "variant", "variation"} & set(header))
        and words[~silent].isin(variants.unique()).all()
        and words.groupby(experiments).nunique().max() == 1
    )
    if (flags.notna() | silent).all() and not of_names:
        return flags

    rows = pd.DataFrame({"experiment": experiments, "word": words, "variant": "" if variants is None else variants})
    distinct = rows.drop_duplicates()
    arms = distinct.groupby("experiment")["variant"].agg(set)
    said = distinct[~silent.loc[distinct.index]].drop_duplicates(["experiment", "word"])
    winners: dict[str, set[str]] = {}
    for row, experiment, word, _ in said.itertuples():
        if (winner := _winner(word, arms[experiment])) is not None:
            winners.setdefault(experiment, set()).add(winner)
        elif np.isnan(meaning[word]):
            problem = (
                f"{word[:60]!r} is neither a decision nor a variant of experiment {experiment!r}. Write shipped or "
                "not shipped, or the winner's name. If this column does not hold the launches, write "
                "`columns: {shipped: null}`."
            )
            raise UndecidedError(str(sheet.refuse(row, column, problem)), "columns.shipped")
    won = [(experiment, variant) for experiment, names in winners.items() for variant in names]
    launched = pd.MultiIndex.from_frame(rows[["experiment", "variant"]]).isin(won)
    flags = flags.mask(experiments.isin(list(winners)), pd.Series(launched, flags.index, float))
    # A column that only ever names winners is blank where there was none.
    return flags if 0 in meaning.values() else flags.fillna(0.0)


def launch_column(sheet: Sheet, taken: Collection[str], variants: str | None) -> str | None:
    """The column, not among `taken`, that plainly holds the launches: by its words, or else by its name."""
    cells = sheet.cells.iloc[:: max(1, len(sheet.cells) // _SAMPLE) | 1]
    cells = cells.loc[:, ~cells.columns.duplicated(keep=False)]
    arms = set(values.tidy(cells[variants])) if variants in cells else set()
    scores = {}
    for name, column in cells.items():
        named = bool(_HEADER.fullmatch(words_of(str(name))))
        if name in taken or not name or (column.dtype.kind in "fiubM" and not named):
            continue
        words = values.tidy(column)
        counts = words[~values.is_missing(words)].value_counts(normalize=True).head(200)
        decided = sum(share for word, share in counts.items() if not np.isnan(_meaning(str(word))))
        explicit = any(re.search(rf"\b(?:{_LAUNCH})\b", words_of(word).replace("live", "")) for word in counts.index)
        winners = sum(share for word, share in counts.items() if _winner(str(word), arms or {""}) is not None)
        if _OUTCOME.fullmatch(words_of(str(name))):
            # Won and lost may only restate the statistics, but to keep an arm or to name one is a decision.
            named = winners > 0 or any(re.fullmatch(_KEPT, words_of(word)) for word in counts.index)
        decision = named and "decision" in words_of(str(name)) and len(counts) > 1
        if decision or (explicit and decided + winners > 0.5) or (named and (explicit or decided + winners > 0.2)):
            scores[str(name)] = (bool(re.search(f"{_LAUNCH}|decision", words_of(str(name)))), explicit, decided)
    return max(scores, key=lambda name: scores[name], default=None)


def _meaning(word: str) -> float:
    words = words_of(word)
    if words in _FLAGS and not word.startswith("-"):
        return _FLAGS[words]
    if word in ("✓", "✔", "✅") or re.fullmatch(_YES, words):
        return 1.0
    if word in ("✗", "❌") or re.fullmatch(_NO, words):
        return 0.0
    # In "Winner - not shipped", the last part that speaks of a launch decides.
    parts = [part.strip() for part in re.split(r"[(),:;/]|\s[-–—]\s", word) if part.strip()]
    meanings = [_meaning(part) for part in parts] if len(parts) > 1 else [np.nan]
    spoken = [m for part, m in zip(parts, meanings, strict=False) if re.search(f"{_LAUNCH}|back|revert", part.lower())]
    return np.nan if np.isnan(meanings).any() else [meanings[0], *spoken][-1]


def _winner(word: str, arms: Collection[str]) -> str | None:
    """The arm that `word` names, as in "B" or "shipped B". A control that has no row is a name that no arm has."""
    if word in arms:
        return word
    for name in dict.fromkeys([words_of(word), _AROUND.sub("", words_of(word))]):
        exact = [arm for arm in arms if arm and words_of(arm) == name]
        short = [arm for arm in arms if re.sub("^(?:variant|variation|treatment) ", "", words_of(arm)) == name != ""]
        if len(found := exact or short) == 1:
            return found[0]
        if control_word(name) or (name == "a" and not any(map(control_word, arms))):
            return "\0"
        treatments = [arm for arm in arms if not control_word(arm)]
        if len(treatments) == 1 and _TREATMENT.fullmatch(name):
            return treatments[0]
    return None
