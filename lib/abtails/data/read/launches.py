"""Which variant of each test launched."""

import re
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from abtails.data.read.control import control_word
from abtails.data.read.frames import within
from abtails.data.read.names import called, words_of
from abtails.data.read.sheet import YES_NO, Sheet, UndecidedError, is_missing, tidy

RUNNING = (
    "(?:(?:still|currently|test|experiment|is) )*"
    "(?:running|in ?progress|active|on ?going|under ?way|in ?flight|started|open|testing|in test|ramping(?: up)?"
    r"|enroll?ing|observing|collecting(?: data)?)(?: (?:\d+|at|since|day|week|of))*"
)
"""The words for a test that has not ended."""
_LAUNCH = (
    "ship(?:ped)?|launch(?:ed)?|roll(?:ed)? ?out|releas(?:e|ed)|deploy(?:ed)?|implement(?:ed)?|adopt(?:ed)?"
    "|productioni[sz]ed|promoted|(?:went |go )?live|in production"
)
_HOW = r"(?: it| to (?:all|everyone|100|prod|production)(?: users)?|(?: on)? \d{4} \d\d \d\d)?"
_KEPT = "kept|keep|go|approved?|made permanent"
_WON = "won|wins?|winner"
_YES = rf"(?:fully )?(?:{_LAUNCH}){_HOW}|{_KEPT}|{_WON}"
_NOT_LAUNCHED = (
    rf"(?:no|not|never|un|do not|don t|dont|did not|didn t|won t) ?(?:{_YES}|decision|difference|effect|change)"
    "|(?:kept|keep|left) as is|declined?|denied|iterate|rerun|retest|flat|neutral|tie|draw|not significant|neither|none"
    f"|hold|on hold|{RUNNING}|pending|undecided|tbd|completed?|finished|ended|concluded|paused|draft"
)
_UNDONE = "roll(?:ed)? ?back|revert(?:ed)?"
_TURNED_DOWN = (
    rf"(?:(?:{_LAUNCH}) (?:then |and |but )?)?(?:{_UNDONE})(?: to control)?"
    "|kill(?:ed)?|abandon(?:ed)?|abort(?:ed)?|discard(?:ed)?|drop(?:ped)?|reject(?:ed)?|cancell?ed|shelved|scrapped"
    "|stop(?:ped)?|los[ts]|lose|loser|inconclusive|dnf"
)
_NO = f"{_NOT_LAUNCHED}|{_TURNED_DOWN}"
DECIDED = rf"(?:fully |not )?(?:shipped|rolled out|released|implemented|adopted)|{_WON}|{_TURNED_DOWN}"
"""The words for an outcome that only a finished test can have. A test that is "launched" may have only begun."""
_FLAGS = {words_of(word): flag for word, flag in YES_NO.items()}
_AROUND = re.compile(rf"^(?:{_YES}) | (?:{_YES})$")
_TREATMENT = re.compile("(?:variant|variation|treatment|test|challenger|new)(?: [1b])?|b")
_HEADER = re.compile(
    r"(?:(?:is|was|has|did|it|this|we|been|final|product|experiment|test|variant|variation|arm) )*"
    rf"(?:(?:(?:{_LAUNCH}){_HOW}|winner|winning|chosen|made permanent)"
    r"(?: (?:decision|status|flag|y n|variant|variation|arm|group|name|id|index|idx|key|number))*"
    r"|decision(?: made| taken)?|go no go)"
)
_OUTCOME = re.compile(r"(?:(?:final|experiment|test) )?(?:outcome|result|verdict|conclusion|action)(?: taken)?")
_OF_AN_ARM = re.compile(r"(?!is |has |was )(?:.* )?(?:winner|winning|chosen|variant|variation|arm)(?: .*)?")
_OF_IDS = re.compile(r"\b(?:id|index|idx|key|number|num|no|code|position|variant|variation|arm|group|bucket|branch)\b")
_SUBJECT = "(?:(?:final|feature|variant|winner|prod|production|full) )*"
_DAY_HEADER = re.compile(
    rf"(?:date (?:of )?)?{_SUBJECT}(?:{_LAUNCH}){_HOW}(?: (?:at|on|date|day|time|timestamp|ts|dt|utc))*"
)
_SHARE_HEADER = re.compile(
    rf"(?:(?:pct|percent|share) )?{_SUBJECT}(?:{_LAUNCH})(?: (?:pct|percent|percentage|share|fraction|traffic))*"
)
_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)(?:r?uary|ch|il|e|y|ust|t|t?ember|ober)?"
# Written out, or as a spreadsheet's day number, or as a Unix time.
_DAY = (
    rf"(?:\d{{4}}[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d\d|(?:\w+,? )?(?:\d\d?\w*\W+)?{_MONTH}\W+\d\d?).*"
    r"|\d{5,}(?:[.,]\d+)?"
)
_NO_DAY = r".*\b(?:000[01]|1899|1900|1970|9999)\b.*"
_SHARE = r"\d{1,3}(?:[.,]\d+)? ?%?"
_NO_ARM = "\0"
_SAMPLE = 20_000


class LaunchColumn(NamedTuple):
    """A column that seems to hold the launches."""

    name: str
    sure: bool
    """Whether it can hardly mean anything else. A Winner may only be significant, and a launch may be the test's."""


def read_launches(sheet: Sheet, column: str, frame: pd.DataFrame, *, lists_controls: bool) -> pd.Series:
    """1 for a row whose variant was launched, 0 for one that was not, and NaN where the column is silent.

    `frame` has each row's `experiment`, and perhaps its `variant`. With `lists_controls`, controls have rows too.
    """
    words, experiments = _whole(sheet.text(column)), frame["experiment"]
    variants = _whole(frame.get("variant", pd.Series("", frame.index)))
    names_arms = bool(_OF_AN_ARM.fullmatch(words_of(column)))
    flags = words.astype(object).map({word: _meaning(word) for word in words.unique()}).astype(float)
    if (shares := _shares(words, column)).any():
        flags = flags.mask(shares, _rolled_out(words[shares]))
        words = words.mask(shares & flags.isna(), "")
    if not names_arms or _DAY_HEADER.fullmatch(words_of(column)):
        unread = words[flags.isna() & ~words.isin(variants.unique())]
        flags = flags.fillna(_dated(unread, column))
    said = ~is_missing(words) | flags.notna()
    all_decisions = flags[said].notna().all()
    rows = pd.DataFrame({"experiment": experiments, "word": words, "variant": variants})
    if all_decisions and not (names_arms and _may_number_arms(rows, said)):
        return flags

    ids = _arm_ids(sheet, column, rows, said)
    if ids is not None:
        rows["variant"] = ids
    if all_decisions:
        known = {*rows["variant"].unique(), *([] if lists_controls else ["0"])}
        if not words[said].isin(known).all():
            _refuse_several_winners(sheet, column, rows.assign(variant=variants)[flags == 1], lists_controls)
            return flags
    are_ids = ids is not None or (names_arms and bool(variants.str.fullmatch(r"\d+").all()))
    return _from_winners(sheet, column, rows, flags, said, unlisted_ids=are_ids and not lists_controls)


def read_rollbacks(sheet: Sheet, columns: Mapping[str, str], frame: pd.DataFrame) -> pd.Series:
    """1 for a row whose variant was launched and later taken back, and 0 for any other.

    The column of launches may say so itself. A status, or a column `rolled_back` of yes and no or of dates, speaks of
    the whole test, so it counts only on a row that may have launched.
    """
    says_so = rf"(?!(?:no|not|never) )(?:.* )?(?:{_UNDONE})(?! to control)(?: .*)?"
    launched = frame.get("shipped", pd.Series(np.nan, frame.index))
    undone = pd.Series(False, frame.index)
    if shipped := columns.get("shipped"):
        # Many teams say of any test that lost that it was reverted.
        undone |= called(sheet.text(shipped), says_so) & ~called(sheet.text(shipped), "revert(?:ed)?")
    if status := columns.get("status"):
        undone |= called(sheet.text(status), says_so) & (launched == 1)
    if column := columns.get("rolled_back"):
        words = _whole(sheet.text(column))
        flags = words.astype(object).map(lambda word: _FLAGS.get(words_of(word), np.nan)).astype(float)
        flags = flags.fillna(_dated(words, header="date")).mask(called(words, says_so), 1.0)
        for row in words.index[flags.isna() & ~is_missing(words)][:1]:
            problem = (
                f"{words[row][:60]!r} is not yes, no or a date. Correct it, or write `columns: {{rolled_back: null}}`."
            )
            raise sheet.ask(row, column, problem, "columns.rolled_back")
        another_launched = within(launched == 1, "any", frame["experiment"]) & (launched != 1)
        undone |= (flags == 1) & ~another_launched
    return undone.astype(float)


def _whole(words: pd.Series) -> pd.Series:
    """A column of whole numbers with blanks is often saved as 1.0, and its neighbour as 1."""
    return words.str.replace(r"^(-?\d+)[.,]0{1,2}$", r"\1", regex=True)


def _may_number_arms(rows: pd.DataFrame, said: pd.Series) -> bool:
    """Whether a winner of 1 may be an arm's number. It is a yes if it picks one row out from zeros or blanks."""
    given = rows[said]
    if given.empty or not given["word"].isin(["0", "1"]).all():
        return False
    by_experiment = given.groupby("experiment")
    if by_experiment["word"].nunique().max() > 1:
        return False
    beside_blanks = rows.loc[~said, "experiment"].isin(given["experiment"].unique()).any()
    return bool(not beside_blanks or (given["word"] == "0").any() or by_experiment["variant"].nunique().max() > 1)


def _shares(words: pd.Series, header: str) -> pd.Series:
    """The cells that are shares of users. Small numbers are not, unless something says so: they may number arms."""
    is_number = words.str.fullmatch(_SHARE).astype(bool)
    by_header = bool(re.search("%|pct|percent|share|fraction", header, re.IGNORECASE))
    by_cells = bool(words[is_number].str.contains(r"%|^100(?:[.,]0+)?$|^0[.,]0*[1-9]").any())
    return is_number & (by_header or (by_cells and not _OF_AN_ARM.fullmatch(words_of(header))))


def _rolled_out(words: pd.Series) -> pd.Series:
    """A launch reaches most users. A smaller share may be the test's own, so it says nothing."""
    shares = words.str.rstrip("% ").str.replace(",", ".").astype(float)
    if (shares > 1).any() or words.str.endswith("%").any():
        shares /= 100
    return (shares > 0.5).astype(float).where((shares > 0.5) | (shares == 0))


def _dated(words: pd.Series, header: str) -> pd.Series:
    """1 for a day, and 0 for one that a database writes for none. A long number may be an id, unless `header` says."""
    is_day = words.str.fullmatch(_DAY, case=False).astype(bool)
    if not re.search(r"\b(?:at|on|date|day|time|timestamp|ts|dt)\b", words_of(header)):
        is_day &= ~words.str.fullmatch(r"\d+")
    return (~words.str.fullmatch(_NO_DAY)).astype(float).where(is_day)


def _arm_ids(sheet: Sheet, column: str, rows: pd.DataFrame, said: pd.Series) -> pd.Series | None:
    """The column that tells the arms apart and holds the most of the winners, if it holds more than their names do."""
    winners = pd.MultiIndex.from_frame(rows.loc[said, ["experiment", "word"]].drop_duplicates())

    def held_by(ids: pd.Series) -> int:
        return int(winners.isin(pd.MultiIndex.from_arrays([rows["experiment"], ids])).sum())

    by_name = held_by(rows["variant"])
    if by_name == len(winners):
        return None
    # Small numbers turn up in any column, so for them its header must speak of ids.
    numbered = rows.loc[said, "word"].str.fullmatch(r"-?\d{1,3}").any()
    found = {}
    for name in sheet.distinct_headers:
        header = words_of(name)
        if name == column or _HEADER.fullmatch(header) or (numbered and not _OF_IDS.search(header)):
            continue
        ids = _whole(tidy(sheet.cells[name]))
        if not ids.isin(winners.levels[1]).any():
            continue
        arms = rows[["experiment", "variant"]].assign(id=ids).drop_duplicates()
        keys = ["id", "variant"] if (rows["variant"] != "").any() else ["id"]
        if not any(arms.duplicated(["experiment", key]).any() for key in keys):
            found[name] = (held_by(ids), ids)
    most = max((held for held, _ in found.values()), default=0)
    best = {name: ids for name, (held, ids) in found.items() if held == most > by_name}
    chosen = next(iter(best.values()), None)
    if chosen is not None and any(((ids == rows["word"]) != (chosen == rows["word"])).any() for ids in best.values()):
        raise _undecided(sheet, said.idxmax(), column, f"this could be an id from any of {list(best)}.")
    return chosen


def _refuse_several_winners(sheet: Sheet, column: str, won: pd.DataFrame, lists_controls: bool) -> None:
    """A winner of 1 on all the arms does not say which of several treatments it is."""
    treatments = won.groupby("experiment")["variant"].transform("nunique") - lists_controls
    for row in won.index[treatments > 1][:1]:
        problem = f"1 is on several treatments of experiment {won.at[row, 'experiment']!r}, and no column numbers them."
        raise _undecided(sheet, row, column, problem)


def _from_winners(
    sheet: Sheet, column: str, rows: pd.DataFrame, flags: pd.Series, said: pd.Series, *, unlisted_ids: bool
) -> pd.Series:
    """`flags`, with the experiments whose `word` names a `variant` filled in.

    With `unlisted_ids`, the variants are ids and the controls have no rows, so an unknown id is a control's.
    """
    distinct = rows.drop_duplicates()
    arms = distinct.groupby("experiment")["variant"].agg(set)
    verdicts = distinct[said.loc[distinct.index]].drop_duplicates(["experiment", "word"])
    winners: dict[str, set[str]] = {}
    for row, experiment, word, _ in verdicts.itertuples():
        winner = _NO_ARM if word == "-1" else _winner(word, arms[experiment])
        if winner is None and unlisted_ids and re.search(r"\d", word):
            winner = _NO_ARM
        if winner is not None:
            winners.setdefault(experiment, set()).add(winner)
        elif np.isnan(flags[row]):
            problem = f"{word[:60]!r} is neither a decision nor a variant of experiment {experiment!r}."
            raise _undecided(sheet, row, column, problem)
    won = [(experiment, variant) for experiment, names in winners.items() for variant in names]
    launched = pd.MultiIndex.from_frame(rows[["experiment", "variant"]]).isin(won)
    says_no = (flags == 0).any() and not rows.loc[flags == 0, "word"].isin(rows["variant"].unique()).all()
    flags = flags.mask(rows["experiment"].isin(list(winners)), pd.Series(launched, flags.index, float))
    # A column that only ever names winners is blank where there was none.
    return flags if says_no else flags.fillna(0.0)


def _undecided(sheet: Sheet, row: object, column: str, problem: str) -> UndecidedError:
    advice = (
        "Write shipped or not shipped, or the winner's name. If this column does not hold the launches, write "
        "`columns: {shipped: null}`."
    )
    return sheet.ask(row, column, f"{problem} {advice}", "columns.shipped")


def launch_column(sheet: Sheet, unused: Sequence[str], used: Mapping[str, str]) -> LaunchColumn | None:
    """The likeliest column of launches, among those that are `unused` and the status. `used` has our names."""
    sample = sheet.cells.iloc[:: max(1, len(sheet.cells) // _SAMPLE) | 1]
    arms = set(tidy(sample[used["variant"]])) if used.get("variant") in sample else set()
    scores = {}
    for name in [*unused, *([used["status"]] if used.get("status") in sample else [])]:
        header = words_of(name)
        sure = _by_day_or_share(sheet, name, used.get("experiment"))
        decided = 0.0
        if sure is None and (sample[name].dtype.kind not in "fiubM" or _HEADER.fullmatch(header)):
            sure, decided = _by_words(header, tidy(sample[name]), arms or {""})
        if sure is not None:
            names_an_arm = bool(_OF_AN_ARM.fullmatch(header))
            says_launch = bool(re.search(f"{_LAUNCH}|decision", header))
            scores[LaunchColumn(name, sure)] = (sure, says_launch, decided, names_an_arm)
    return max(scores, key=scores.__getitem__, default=None)


def _by_day_or_share(sheet: Sheet, name: str, experiment: str | None) -> bool | None:
    """Whether a column surely holds the days or the shares of launches, or `None` if it seems not to."""
    header = words_of(name)
    if not (_DAY_HEADER.fullmatch(header) or _SHARE_HEADER.fullmatch(header)):
        return None
    words = tidy(sheet.cells[name])
    said = words[~is_missing(words)]
    if said.empty:
        return None
    if _SHARE_HEADER.fullmatch(header) and _shares(said, name).all():
        launched = _rolled_out(said).reindex(words.index, fill_value=0.0)
        return bool(launched.notna().all()) if (launched == 1).any() and not (launched == 1).all() else None
    days = _dated(said, name)
    if days.notna().mean() < 0.5:
        return None
    has_day = (days == 1).reindex(words.index, fill_value=False)
    if experiment in sheet.cells:
        names = tidy(sheet.cells[experiment])
        has_day = has_day.groupby(names.mask(names == "").ffill()).any()
    # A test is launched too, and goes live, but every test has that day.
    if has_day.all():
        return None if re.search("launch|live", header) else False
    return bool(has_day.mean() < 0.8)


def _by_words(header: str, words: pd.Series, arms: Collection[str]) -> tuple[bool | None, float]:
    """The same for decisions and winners, with the share of the cells that are decisions."""
    counts = words[~is_missing(words)].value_counts(normalize=True).head(200)
    shares = {str(word): float(share) for word, share in counts.items()}

    def says(pattern: str) -> bool:
        return any(re.search(pattern, words_of(word)) for word in shares)

    decided = sum(share for word, share in shares.items() if not np.isnan(_meaning(word)))
    winners = sum(share for word, share in shares.items() if _winner(word, arms) is not None)
    explicit = says(rf"\b(?!(?:went |go )?live)(?:{_LAUNCH})\b")
    named = bool(_HEADER.fullmatch(header))
    if _OUTCOME.fullmatch(header):
        named = winners > 0 or says(f"^(?:{_KEPT})$")
    if named and (explicit or decided + winners > 0.2):
        return True, decided + explicit
    if explicit and decided + winners > 0.5:
        # A status of "launched" may be how a tool says that the test is running.
        only_started = "stat" in header and says("^launched$") and not says(f"^{RUNNING}$|not|back")
        return not only_started, decided + explicit
    if named and (("decision" in header and len(shares) > 1) or (shares and _OF_AN_ARM.fullmatch(header))):
        return True, decided
    # Won and lost may only restate the statistics, and a test can be rolled back as well as a launch.
    return (False if decided > 0.5 and says(f"^(?:{_WON}|rolled back|reverted)$") else None), decided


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
            return _NO_ARM
        treatments = [arm for arm in arms if not control_word(arm)]
        if len(treatments) == 1 and _TREATMENT.fullmatch(name):
            return treatments[0]
    return None
