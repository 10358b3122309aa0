"""Recognising names: of metrics, arms and experiments in any spelling, and of columns by their synonyms."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from difflib import get_close_matches
from functools import cache, lru_cache

import pandas as pd

from abtails.errors import InputError
from abtails.parameters.columns import ARM

# The likeliest name comes first. Letter case and separators do not matter.
SYNONYMS = {
    field: tuple(names.split(", "))
    for field, names in {
        "experiment": "experiment name, test name, exp name, experiment key, exp key, experiment id, test id, exp id, "
        "test, exp, ab test, ab test name, ab test id, experiment title, clickability test id, campaign name, "
        "campaign, flag key, feature flag, trial",
        "variant": "variant name, variation name, variation, arm, arm name, group name, group, experiment group, "
        "test group, treatment name, variant key, variation key, variant label, "
        "bucket, branch, cell, treatment group, treatment, "
        "variant id, variation id, arm id, recipe, experience, version, is treatment, is variant, treated",
        "metric": "metric name, kpi, kpi name, metric key, measure, goal name, goal, metric id, event name",
        "primary_metric": "primary metric name, primary kpi, primary, is primary, is primary metric, main metric, "
        "decision metric, success metric, target metric, goal metric, metric role",
        "area": "team, team name, product area, squad, owner team, owning team, surface, pod, tribe",
        "is_control": "is baseline, control flag, is control group, is control arm, arm type, variant type, "
        "group type, variation type, role",
        "compared_with": "compared to, comparison to branch, compared against, reference variant, reference arm, "
        "reference branch, baseline variant, baseline variation, baseline arm, versus, vs",
        "status": "experiment status, test status, experiment state, test state, state, run status, lifecycle, "
        "is running, running, is active",
        "aa": "is aa, aa test, is aa test",
        "date": "start date, started at, start, started, started on, start time, date started, launch date, created at",
        "end_date": "ended at, end, ended, ended on, end time, stop date, date ended, stopped at",
        "days": "duration days, days running, days run, runtime days, run days, length days, time since start",
        "planned_days": "planned duration days, planned length days, target days, target duration days",
        "snapshot": "time since start, as of, as of date, snapshot date, analysis date, ds",
        "planned_share": "planned split, expected share, planned allocation, target allocation",
        "n": "users, visitors, units, sample size, participants, exposures, exposed users, exposed, subjects, user, "
        "visitor, samples, customers, recipients, observations, obs, count, size, impressions, sessions, visits",
        "successes": "conversions, converted, converters, converted users, converted visitors, conversion, conv, "
        "success, buyers, purchasers, signups, clicks",
        "rate": "conversion rate, conv rate, cvr, cr, success rate, ctr, click through rate",
        "mean": "avg, average",
        "sum": "total, sum x, numerator sum, sum numerator, main sum, num sum, numerator",
        "sum_squares": "sum sq, sum squared, sum square, sum x 2, ss, numerator sum squares, numerator sum sq, "
        "main sum squares, num sum squares, num sum sq",
        "denominator_sum": "sum denominator, denom sum, den sum, denominator total, denominator, denom",
        "denominator_sum_squares": "denominator sum sq, denominator sum squared, sum squares denominator, "
        "denom sum squares, denom sum sq, den sum squares, den sum sq, denominator ss",
        "sum_product": "numerator denominator sum product, main denominator sum product, sum products, product sum, "
        "cross product, sum cross product, cross sum, sum cross, num denom sum product, num den sum product, sum xy",
        "variance": "var, var samp",
        "sd": "std, stddev, stdev, standard deviation, std deviation, stddev samp",
        "se": "stderr, std error, standard error, sem",
        "effect": "lift, uplift, relative lift, rel lift, relative uplift, improvement, percent change, pct change, "
        "relative change, relative effect, effect size, treatment effect, delta, estimate, point estimate, "
        "difference, diff, absolute difference, abs diff, absolute delta, abs delta, absolute change, "
        "absolute effect, risk ratio, relative risk",
        "ci_lower": "ci low, ci lo, lower ci, lower bound, ci lower bound, conf low, lower, lcl",
        "ci_upper": "ci high, ci hi, upper ci, upper bound, ci upper bound, conf high, upper, ucl",
        "ci_half_width": "margin of error, moe",
        "confidence_level": "conf level, ci level, interval level, ci confidence, ci confidence level, "
        "confidence, level, alpha, significance level",
        "p_value": "p val, p",
        "statistic": "z score, z, t stat, t statistic, z stat, z statistic, t value",
    }.items()
}
_SIDES = {
    "control_": {"control", "ctrl", "baseline", "original", "c", "a"},
    "treatment_": {"treatment", "test", "treat", "variant", "variation", "challenger", "t", "b"},
}
_OF_AN_ARM = [field for field in ARM if not field.startswith("ci_")]
_OF_AN_EFFECT = ("se", "ci_lower", "ci_upper", "ci_half_width", "p_value")
_PADDING = re.compile(
    r"\b(?:metric|value|experiment|exp|of|per (?:user|visitor|unit)|pct|percent|[89]\d|sample|group)\b"
)
_COUNTING = re.compile(r"\b(?:total|unique|distinct|num|number|no|n|count|cnt)\b")
_TYPESET = str.maketrans("‐‑–—‘’“”", "----''\"\"")


def plain(name: str) -> str:
    """A header without its letter case, spacing and word separators."""
    return re.sub(r"[\s_.\-\ufeff\u200b]+", "_", name.casefold()).strip("_")


@lru_cache(maxsize=4096)
def words_of(name: str) -> str:
    """A name as lower-case words and numbers: "controlGroup_2" is "control group 2"."""
    return " ".join(re.findall(r"[^\W\d_]+|\d+", re.sub("(?<=[a-z])(?=[A-Z])", " ", name).casefold()))


def bare(name: str) -> str:
    """A name without its letter case and spacing. Numbers stay apart, so that "v1-2" is not "v12"."""
    return re.sub(r"(?<!\d)[\s_-]+|[\s_-]+(?!\d)", "", name.casefold())


def matching(names: pd.Series, test: Callable[[str], object]) -> pd.Series:
    """The rows whose name passes `test`, which is tried once on each distinct name."""
    return names.isin(list(filter(test, names.unique())))


def called(names: pd.Series, pattern: str) -> pd.Series:
    """The rows whose name's words match `pattern`."""
    return matching(names, lambda name: re.fullmatch(pattern, words_of(name)))


def require_known(key: str, names: Collection[str], known: Collection[str]) -> None:
    """Refuse a name that the data does not hold, since a misspelling would silently do nothing."""
    for name in names:
        if name not in known:
            near = get_close_matches(name, list(known)[:10_000], n=1)
            hint = f"Did you mean {near[0]!r}?" if near else f"It has {sorted(known)[:20]}."
            raise InputError(f"`{key}` names {name!r}, which is not in the data. {hint}")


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


def spelt_as(names: pd.Series, known: Collection[str]) -> pd.Series:
    """`names`, with each that differs from a `known` one only in letter case and spacing spelt as that one."""
    spelling = {bare(name): name for name in known}
    changes = {name: spelling[bare(name)] for name in names.unique() if name not in known and bare(name) in spelling}
    if not changes:
        return names
    respelt = names.astype("string").replace(changes)
    return respelt.astype("category") if names.dtype == "category" else respelt


def candidates(headers: Sequence[str]) -> dict[str, list[str]]:
    """For each of our names, the headers that may mean it, the likeliest first."""
    found: dict[str, list[tuple[int, str]]] = {}
    for header in headers:
        for field, rank in _meanings(words_of(header)):
            found.setdefault(field, []).append((rank, header))
    if not any(field.startswith("control_") for field in found):
        # With no control beside them, `variant_users` are those of the row's own arm.
        for field in [field for field in found if field.startswith("treatment_")]:
            found.setdefault(field.removeprefix("treatment_"), found.pop(field))
    options = {field: [header for _, header in sorted(ranked)] for field, ranked in found.items()}
    for effect in options.get("effect", []):
        if own := own_errors(effect, headers):
            options["effect"].sort(key=effect.__ne__)
            return options | {field: [header] for field, header in own.items()}
    return options


def own_errors(effect: str, headers: Sequence[str]) -> dict[str, str]:
    """The errors that repeat the name of the column `effect`, as `lift_se` does, and so are surely its own."""
    name = set(words_of(effect).split()) - {"pct", "percent"}
    return {
        field: header
        for header in sorted(headers, reverse=True)
        if name < set(words := words_of(header).split())
        for field, _ in _meanings(" ".join(word for word in words if word not in name))
        if field in _OF_AN_EFFECT
    }


def metric_templates(headers: Sequence[str]) -> dict[str, str]:
    """Mappings with `{metric}`, for measures that stand side by side as `orders_avg` and `revenue_avg`."""
    seen: Counter[tuple[str, str]] = Counter()
    for header in headers:
        gaps = list(re.finditer(r"[\s_.\-]+", header))
        ends = [(header[gap.end() :], "{metric}" + header[gap.start() :]) for gap in gaps]
        ends += [(header[: gap.start()], header[: gap.end()] + "{metric}") for gap in reversed(gaps)]
        measures = (
            (field, template)
            for name, template in ends
            for field, _ in _meanings(words_of(name))
            if re.sub("^(control|treatment)_", "", field) in (*_OF_AN_ARM, *_OF_AN_EFFECT, "effect")
        )
        seen.update(filter(None, [next(measures, None)]))
    return {field: template for (field, template), _ in reversed(seen.most_common())}


def _meanings(words: str) -> Iterator[tuple[str, int]]:
    if found := _lookup(words):
        yield from found
        return
    for side, tags in _SIDES.items():
        if len(rest := [word for word in words.split() if word not in tags]) < len(words.split()):
            for field, rank in _lookup(" ".join(rest)):
                if field in _OF_AN_ARM:
                    yield side + field, rank
                elif field in ("date", "end_date", "days") and "test" in words.split():
                    yield field, rank


def _lookup(words: str) -> list[tuple[str, int]]:
    """A name as it stands, then without the words that pad it, then without those that only say "count"."""
    unpadded = _PADDING.sub("", words)
    for penalty, attempt in enumerate((words, unpadded, _COUNTING.sub("", unpadded))):
        found = _meanings_by_name().get(attempt.replace(" ", ""), [])
        found = [(field, rank + 100 * penalty) for field, rank in found if penalty < 2 or field in ("n", "successes")]
        if found:
            # "Unique conversions" count users, where plain "conversions" may count events.
            return [(field, rank - 250 * ("unique" in words.split())) for field, rank in found]
    return []


@cache
def _meanings_by_name() -> dict[str, list[tuple[str, int]]]:
    """For each synonym without its spaces: the columns that it may mean, and its rank among their synonyms."""
    meanings: dict[str, list[tuple[str, int]]] = {}
    for field, names in SYNONYMS.items():
        for rank, name in enumerate((field, *names)):
            meanings.setdefault(words_of(name).replace(" ", ""), []).append((field, rank))
    return meanings
