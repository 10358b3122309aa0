"""The parameters that say how to read, screen and audit a history."""

import codecs
from collections.abc import Callable, Mapping, Sequence
from datetime import date
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, WrapValidator, field_validator, model_validator

from abtails.parameters.columns import FIELDS, WRITTEN

OPEN = "???"
"""What `abtails init` writes for a value that only the user can give."""
FIRST = {"otherwise": "first"}
"""The value of `control` that lets the order of the rows decide."""
_HOW_TO_SCOPE = 'say what it covers, as `{from: "2024-01-01", to: "2024-12-31"}` or as `{launches: [EXPERIMENT]}`'
_BING = {"min_days": 7, "max_days": 28, "min_users": 1_000_000, "single_treatment": True}


def as_name(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError(f"YAML reads yes, no, on and off as {str(value).lower()}; put the name in quotes")
    return str(value) if isinstance(value, int | float | date | Path) else value


def _as_list(value: object) -> Sequence[object]:
    return [] if value is None else value if isinstance(value, list | tuple) else [value]


def _as_day(value: object) -> object:
    if isinstance(value, int | float):
        raise ValueError('write a date as "2024-01-31"')
    return value


def or_else(advice: str) -> WrapValidator:
    """One piece of `advice` for a value that fits none of its forms, in place of an error for each."""

    def check(value: object, validate: Callable[[object], object]) -> object:
        try:
            return validate(value)
        except ValueError:
            raise ValueError(advice.replace("VALUE", repr(value))) from None

    return WrapValidator(check)


Name = Annotated[str, BeforeValidator(as_name)]
"""An identifier. The YAML number 1 is the name "1"."""
Names = Annotated[list[Name], BeforeValidator(_as_list)]
_Day = Annotated[date, BeforeValidator(_as_day)]
_Share = Annotated[float, Field(gt=0, le=1)]
_Reach = Annotated[
    _Share | Literal["traffic_share"] | dict[Name, _Share] | None,
    or_else("write a share above 0 and up to 1, `{AREA: SHARE}`, or `traffic_share`"),
]


class Section(BaseModel):
    """A group of parameters, which refuses unknown keys."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class HoldbackScope(Section):
    """Which launches a holdback measures, and which of its arms went without them."""

    model_config = ConfigDict(serialize_by_alias=True)

    first: _Day | None = Field(
        default=None, alias="from", description="The first day on which the launches were tested."
    )
    last: _Day | None = Field(default=None, alias="to", description="The last day on which they were tested.")
    area: Name | None = Field(
        default=None, description="The area that the holdback covers. By default, it covers all areas."
    )
    launches: Names = Field(default=[], description="The experiments that it covers, as an alternative to dates.")
    held_back: Literal["control", "variant"] | None = Field(
        default=None, description="Which arm did not get the launches: `control` or `variant`."
    )

    @model_validator(mode="before")
    @classmethod
    def _from_a_pair(cls, given: object) -> object:
        if isinstance(given, list | tuple) and len(given) == 2:
            return {"from": given[0], "to": given[1]}
        if not isinstance(given, Mapping | cls):
            raise ValueError(_HOW_TO_SCOPE)
        return given

    @model_validator(mode="after")
    def _dates_or_launches(self) -> Self:
        if self.launches and (self.first or self.last or self.area):
            raise ValueError("give either `launches`, or `from` and `to` with any `area`, but not both")
        if self.launches:
            return self
        if not (self.first and self.last):
            raise ValueError(_HOW_TO_SCOPE)
        if self.first > self.last:
            raise ValueError(f"the range from {self.first} to {self.last} ends before it starts")
        return self


class NormalPrior(Section):
    """A platform's prior on the relative lift, as fractions."""

    mean: float = Field(description="The prior's mean, where 0.01 is a 1% lift.")
    sd: float | None = Field(default=None, gt=0, description="The prior's standard deviation, in the same units.")


_Prior = Literal["flat"] | NormalPrior
_Priors = Annotated[
    _Prior | dict[Name, _Prior] | None,
    or_else("write `flat`, `{mean: 0, sd: 0.01}`, or one of those for each metric, as `{METRIC: flat}`"),
]


class FilterParameters(Section):
    """Which comparisons to study. By default, all that are not broken."""

    preset: Literal["bing"] | None = Field(
        default=None,
        description="`bing` keeps untriggered tests with one treatment, 7 to 28 days and at least a million users.",
    )
    since: _Day | None = Field(default=None, description="The first date to keep.")
    until: _Day | None = Field(default=None, description="The last date to keep.")
    keep: dict[Name, Names] = Field(default={}, description="The values to keep in any column, as in `{market: [US]}`.")
    drop: dict[Name, Names] = Field(default={}, description="The values to leave out in any column.")
    drop_triggered: bool | None = Field(default=None, description="Leave out tests whose `triggered` column is true.")
    min_traffic_share: float | None = Field(
        default=None, ge=0, le=1, description="The smallest `traffic_share` to keep, from 0 to 1."
    )
    single_treatment: bool | None = Field(default=None, description="Leave out experiments with several treatments.")
    min_days: float | None = Field(default=None, ge=0, description="The shortest test to keep, in days.")
    max_days: float | None = Field(default=None, gt=0, description="The longest test to keep, in days.")
    min_users: float | None = Field(
        default=None, ge=0, description="The smallest test to keep, in users across both arms."
    )
    required_metrics: Names = Field(
        default=[], description="Leave out variants that lack a usable result on any of these metrics."
    )

    def resolved(self, *, has_triggered: bool) -> Self:
        """The conditions in force, with the preset filling in those that are not set."""
        if not self.preset:
            return self
        preset = _BING | {"drop_triggered": has_triggered}
        return self.model_copy(update={key: value for key, value in preset.items() if getattr(self, key) is None})

    @model_validator(mode="after")
    def _bounds_in_order(self) -> Self:
        if self.since and self.until and self.since > self.until:
            raise ValueError("`since` is after `until`")
        if self.min_days and self.max_days and self.min_days > self.max_days:
            raise ValueError("`min_days` is above `max_days`")
        return self


class DataParameters(Section):
    """Where the history is, what its columns mean, and which rows to use."""

    data: Name | None = Field(default=None, description="A CSV, Excel or Parquet file, or a folder of them.")
    columns: dict[str, Name | None] = Field(default={}, description="A mapping from abtails's column names to yours.")
    preset: (
        Literal["statsig", "statsig_gate", "statsig_warehouse", "growthbook", "growthbook_api", "tea_tasting"] | None
    ) = Field(default=None, description="The platform that exported the data, such as `growthbook_api`.")
    control: list[str] | dict[str, str] = Field(
        default=[], description="The names of the control arms, or `{otherwise: first}`."
    )
    lower_is_better: Names = Field(default=[], description="The metrics for which a decrease is good.")
    effect_scale: Literal["lift", "difference"] = Field(
        default="lift", description="Whether to report each effect as a percent `lift` or an absolute `difference`."
    )
    effects_are: Literal["ratio", "ratio_percent", "multiplier", "pooled_percent", "difference"] | None = Field(
        default=None,
        description="What your `effect` column holds: `ratio`, `ratio_percent`, `multiplier`, `pooled_percent` or "
        "`difference`.",
    )
    rates_are: Literal["fraction", "percent"] | None = Field(
        default=None, description="Whether a `rate` of 0.8 means 80% (`fraction`) or 0.8% (`percent`)."
    )
    cuped: bool | None = Field(default=None, description="Whether GrowthBook applied CUPED.")
    post_stratified: bool | None = Field(default=None, description="Whether GrowthBook applied post-stratification.")
    sequential_tuning: float | None = Field(
        default=None, gt=0, description="The tuning parameter of GrowthBook's sequential tests."
    )
    growthbook_prior: _Priors = Field(
        default=None, description="The prior that GrowthBook's Bayesian engine used: `flat`, or a `mean` and `sd`."
    )
    confidence_level: float = Field(
        default=0.95, ge=0.5, lt=1, description="The confidence level of the intervals in your data."
    )
    statuses: dict[Name, Literal["running", "finished"]] = Field(
        default={}, description="Whether each unrecognised `status` means `running` or `finished`."
    )
    least_days: float = Field(default=7, gt=0, description="How many days a test must run before `score` can ship it.")
    offline_scores: Names = Field(
        default=[], description="The columns that hold t-statistics from offline evaluations."
    )
    tags: Names = Field(
        default=[], description="Columns of your own to keep in the outputs, and to compare groups of tests by."
    )
    exclude_dates: list[tuple[_Day, _Day]] = Field(
        default=[], description="Date ranges to leave out, each given as its first and last day."
    )
    holdbacks: dict[Name, HoldbackScope] = Field(
        default={}, description="The launches that each holdback measures, under the holdback's name."
    )
    reach: _Reach = Field(
        default=None,
        description="The share of the company-wide metric that a launch affects: a number, a number for each area, or "
        "`traffic_share`.",
    )
    split_check: Literal["auto", "equal", "none"] = Field(
        default="auto", description="How to check for sample ratio mismatch: `auto`, `equal` or `none`."
    )
    units_check: bool = Field(default=True, description="Whether to look for rows that seem to be in the wrong units.")
    filters: FilterParameters = Field(default=FilterParameters(), description="Which experiments to include.")
    decimal: Literal[".", ","] | None = Field(default=None, description="The decimal mark, if the file is ambiguous.")
    day_first: bool | None = Field(
        default=None, description="Whether 01/02/2024 is in February, if the file is ambiguous."
    )
    encoding: str | None = Field(
        default=None, description="The file's encoding, if it is not UTF-8, UTF-16 or Windows-1252."
    )
    sheet: Name | None = Field(default=None, description="Which sheet of a workbook to read.")

    @property
    def effect_kind(self) -> str | None:
        """What an `effect` column holds, if `effects_are` or the preset says."""
        return self.effects_are or ("difference" if self.preset in ("statsig_warehouse", "tea_tasting") else None)

    @model_validator(mode="before")
    @classmethod
    def _settled(cls, values: Any) -> Any:
        given = dict(values) if isinstance(values, Mapping) else {}
        if isinstance(columns := given.get("columns"), Mapping):
            given |= {f"columns.{field}": name for field, name in columns.items()}
        if keys := [f"`{key}`" for key, value in given.items() if isinstance(value, str) and value == OPEN]:
            raise ValueError(f"settle {' and '.join(keys)} first, which the parameter file leaves open as {OPEN}")
        return values

    @field_validator("columns")
    @classmethod
    def _known_columns(cls, columns: dict[str, str | None]) -> dict[str, str | None]:
        for name, theirs in columns.items():
            if name not in FIELDS:
                near = get_close_matches(name, FIELDS, n=1, cutoff=0)[0]
                hint = f"write `{theirs}: {name}`" if theirs in FIELDS else f"the nearest is {near!r}"
                raise ValueError(f"{name!r} is not one of our column names, which go on the left; {hint}")
        return columns

    @field_validator("tags")
    @classmethod
    def _not_our_columns(cls, tags: list[str]) -> list[str]:
        for name in set(tags) & {*FIELDS, *WRITTEN}:
            raise ValueError(f"{name!r} is one of abtails's own columns, so it cannot be a tag; rename yours")
        return list(dict.fromkeys(tags))

    @field_validator("exclude_dates", mode="before")
    @classmethod
    def _one_range(cls, ranges: object) -> object:
        alone = isinstance(ranges, list) and len(ranges) == 2 and all(isinstance(d, str | date) for d in ranges)
        if alone:
            raise ValueError('write each range in its own brackets, as [["2024-01-01", "2024-01-31"]]')
        return ranges

    @field_validator("exclude_dates")
    @classmethod
    def _ranges_in_order(cls, ranges: list[tuple[date, date]]) -> list[tuple[date, date]]:
        for first, last in ranges:
            if first > last:
                raise ValueError(f"the range from {first} to {last} ends before it starts")
        return ranges

    @field_validator("control", mode="before")
    @classmethod
    def _names_or_first(cls, control: object) -> object:
        if not isinstance(control, dict):
            return [as_name(name) for name in _as_list(control)]
        if control != FIRST:
            raise ValueError("give the control's name, a list of names, or `{otherwise: first}`")
        return control

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, encoding: str | None) -> str | None:
        try:
            return encoding and codecs.lookup(encoding).name
        except LookupError:
            raise ValueError(f"{encoding!r} is not an encoding; try one such as shift_jis or cp1251") from None


class AuditParameters(Section):
    """What the audit worksheet lists, and how its answers become weights."""

    worksheet: Name | None = Field(default=None, description="Your completed copy of a run's `audit.xlsx`.")
    largest: int | None = Field(
        default=None,
        ge=0,
        description="How many of the largest effects on the goal to list for checking. By default, a tenth of the "
        "variants, from 5 to 100.",
    )
    top_share: float = Field(
        default=0.02, ge=0, le=1, description="The share of the largest effects to list on each key metric."
    )
    random: int | None = Field(
        default=None,
        ge=0,
        description="How many randomly chosen variants to list. By default, a tenth of the variants, from 15 to 100.",
    )
    key_metrics: list[Name] = Field(
        default=[], description="The key metrics besides the goal. By default, all but the rare ones."
    )
    weights: Literal["random", "appendix"] = Field(
        default="random",
        description="Whether to estimate unaudited rows' validity from the `random` sample, or with the LASSO of the "
        "paper's `appendix`.",
    )

    def plan(self, metrics: list[str], goal: str | None, variants: int) -> "AuditPlan":
        """These settings written out in full for a history, with the goal first among the key metrics."""
        key = [metric for metric in dict.fromkeys([goal, *(self.key_metrics or metrics)]) if metric is not None]
        tenth = min(variants // 10, 100)
        largest = max(tenth, 5) if self.largest is None else self.largest
        random = max(tenth, 15) if self.random is None else self.random
        return AuditPlan(largest, self.top_share, random, key, self.weights)


class AuditPlan(NamedTuple):
    """`AuditParameters`, with nothing left to a default."""

    largest: int
    top_share: float
    random: int
    key_metrics: list[str]
    weights: str
