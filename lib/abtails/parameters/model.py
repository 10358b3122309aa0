"""Every parameter of a report, with its default."""

import math
from typing import Annotated, Literal, Self, cast

from pydantic import Field, field_validator, model_validator

from abtails.parameters.data import AuditParameters, DataParameters, Name, Names, Section, or_else

Correlation = Annotated[float, Field(gt=-1, lt=1)]
TailIndex = Annotated[float, Field(ge=0.2, le=1000)] | Literal["normal"]


def tail_index(value: float | str) -> float:
    return math.inf if value == "normal" else float(value)


class Effects(Section):
    """A Student-t distribution."""

    location: float = Field(default=0.0, description="The centre, M.")
    scale: float = Field(ge=0, description="The scale, s.")
    alpha: TailIndex = Field(description="The tail index, α, or `normal`.")

    @property
    def student_t(self) -> tuple[float, float, float]:
        """The location, the scale and the tail index, as a `Prior` takes them."""
        return self.location, self.scale, tail_index(self.alpha)


class SimulatedMetric(Effects):
    name: Name = Field(description="The metric's name.")
    se: float = Field(gt=0, description="Its median standard error.")


class SimulatedProxy(Section):
    name: Name = Field(default="conversion", description="The proxy's name.")
    location: float = Field(default=-0.01, description="The centre of its true effects.")
    scale: float = Field(default=0.08, ge=0, description="Their scale; the tail index is the goal's.")
    se: float = Field(default=0.08, gt=0, description="Its median standard error.")
    true_corr: Correlation = Field(default=0.8, description="The correlation of its true effects with the goal's.")
    noise_corr: Correlation = Field(default=0.5, description="The correlation of its noise with the goal's.")


class SimulatedArea(Section):
    name: Name = Field(description="The area's name.")
    size: float = Field(gt=0, description="Its number of experiments, relative to the other areas'.")
    effects: Effects | None = Field(default=None, description="Its true effects on the goal, if it has its own.")


class Simulation(Section):
    """The history that is simulated when there is no `data`. Effects are percent lifts."""

    company: bool = Field(
        default=False,
        description="Simulate the example's company, with eight metrics and the habits of real teams, in place of "
        "the distributions below. Only `experiments` and `audited` then apply.",
    )
    experiments: int = Field(default=800, ge=1, le=2_000_000, description="How many experiments.")
    variants: int = Field(default=1, ge=1, le=20, description="Treatments in each, sharing one control.")
    goal: SimulatedMetric = Field(
        default=SimulatedMetric(name="revenue", location=-0.02, scale=0.1, alpha=1.8, se=0.2), description="The goal."
    )
    proxy: SimulatedProxy | None = Field(default=SimulatedProxy(), description="The proxy, or null for none.")
    other_metrics: list[SimulatedMetric] = Field(default=[], description="Metrics independent of the rest.")
    areas: list[SimulatedArea] = Field(
        default=[
            SimulatedArea(name=name, size=size) for name, size in (("Search", 5), ("Checkout", 3), ("Onboarding", 2))
        ],
        description="Product areas.",
    )
    se_spread: float = Field(default=0.35, ge=0, le=2, description="The standard deviation of the log standard error.")
    fluke_share: float = Field(default=0.0, ge=0, le=1, description="The share of results that are flukes.")
    flukes: Effects | None = Field(default=None, description="What a fluke shows on the goal.")
    audited: bool = Field(default=False, description="Whether the audit worksheet has been filled in, without error.")
    split_faults: float = Field(default=0.02, ge=0, le=1, description="The share of experiments with a faulty split.")
    missing_goal: float = Field(
        default=0.03, ge=0, lt=1, description="The share of experiments with no goal result yet."
    )
    offline_scores: int = Field(default=2, ge=0, le=8, description="How many offline scores there are.")
    offline_experiments: int = Field(default=150, ge=0, description="How many experiments have them.")

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        names = [metric.name for metric in (self.goal, self.proxy, *self.other_metrics) if metric]
        if len(set(names)) < len(names):
            raise ValueError("two simulated metrics have the same name")
        if self.fluke_share and not self.flukes:
            raise ValueError("`fluke_share` needs `flukes`, the distribution that they come from")
        if self.company:
            changed = self.model_dump(exclude_defaults=True, exclude={"company", "experiments", "audited"})
            if changed:
                raise ValueError(f"`{min(changed)}` does not apply to the company; set `simulate.company` to false")
            if self.experiments > 20_000:
                raise ValueError("the company runs at most 20,000 `experiments`")
        return self


class StudyWorld(Section):
    """True parameters for the release study. The defaults are those of *Beyond Correlation*."""

    scale_proxy: float = Field(default=1.0, gt=0, description="The scale of true effects on the proxy.")
    scale_goal: float = Field(default=0.25, gt=0, description="The scale of true effects on the goal.")
    true_corr: Correlation = Field(default=-0.2, description="Their correlation.")
    nu: TailIndex = Field(default=10.0, description="Their degrees of freedom, or `normal`.")
    location_proxy: float = Field(default=0.0, description="The centre of true effects on the proxy.")
    location_goal: float = Field(default=0.0, description="The centre of true effects on the goal.")
    se_proxy: float = Field(default=1.0, gt=0, description="The proxy's median standard error.")
    se_goal: float = Field(default=0.5, gt=0, description="The goal's median standard error.")
    se_spread: float = Field(default=0.2, ge=0, le=2, description="The standard deviation of the log standard error.")
    noise_corr: Correlation = Field(default=0.9, description="The correlation of the noise.")


NoiseSetting = Correlation | Literal["nested", "aa"]
_MatrixFile = Annotated[Name, Field(pattern=r"(?i)\.(csv|tsv|xlsx|parquet)$")]


class PriorParameters(Section):
    """The priors of the fit of a proxy and the goal in *Beyond Correlation*."""

    scale_proxy: float | None = Field(
        default=None, gt=0, description="The mean of the proxy scale's exponential prior; by default, its typical size."
    )
    scale_goal: float | None = Field(default=None, gt=0, description="The same for the goal.")
    locations: Literal["estimate", "zero"] = Field(
        default="estimate",
        description="Whether to estimate the centres of true effects, or fix them at 0 as the paper does.",
    )
    location_width: float = Field(
        default=1.0,
        gt=0,
        description="The standard deviation of each location's prior, as a multiple of that prior mean.",
    )
    nu: TailIndex | None = Field(
        default=None, description="Fixed degrees of freedom, or `normal`; by default, estimated."
    )
    nu_floor: float = Field(default=0.3, ge=0.2, description="The smallest ν, to which an exponential is added.")
    nu_mean: float = Field(default=10.0, gt=0, le=1000, description="The mean of that exponential.")


class PublishedPlanning(Effects):
    sigma: float = Field(gt=0, description="The standard error of a test, times the root of its users.")
    users: float = Field(gt=0, description="The users in a test.")
    figures: dict[str, float] = Field(
        default={}, description="The published figures, by their names in `results.json`."
    )


class Published(Section):
    """Figures from a paper, to print beside the report's own."""

    planning: PublishedPlanning | None = Field(
        default=None, description="A known prior to recompute planning figures for."
    )
    release: dict[str, dict[str, float]] = Field(
        default={},
        description="For each rule, `release_rate`, `cte` per 10,000 experiments and `type_s`; for `observed` and "
        "`posterior`, `mse` and `mae`.",
    )


class GoalValue(Section):
    """What the goal is worth to the company."""

    per_year: float = Field(gt=0, description="The goal's company-wide worth in a year.")
    currency: Name = Field(min_length=1, description="Its currency, such as `EUR` or `$`.")


class StatedRule(Section):
    """Ship the variant with the best z-score on `metric`, if that is above `z` and no veto is significantly harmed."""

    metric: Name = Field(description="The metric on which the best variant is chosen.")
    z: float = Field(default=1.96, description="The z-score that it must beat.")
    vetoes: Names = Field(default=[], description="The metrics on which a significant loss stops a launch.")


_Noise = Annotated[
    NoiseSetting | dict[Name, NoiseSetting] | _MatrixFile | None,
    or_else(
        "VALUE is not a number strictly between -1 and 1, `nested` or `aa`, or one of those for each proxy, or the "
        "path of a .csv file; at 1 or -1, one metric would be a copy of the other"
    ),
]
_Practice = Annotated[
    StatedRule | dict[Name, StatedRule] | None,
    or_else(
        "write `{metric: NAME, z: 1.96, vetoes: [NAME]}`, where only `metric` is needed, or `{AREA: ...}` with one of "
        "those for each area"
    ),
]


class Parameters(DataParameters):
    """All the parameters of a report."""

    title: Name = Field(default="What our A/B tests show", description="The report's title.")
    source: Name | None = Field(
        default=None, description="A credit or caveat about the data, printed on the first page."
    )
    labels: dict[Name, Name] = Field(
        default={}, description="What the report should call each metric, if not by its name."
    )
    goal: Name | None = Field(default=None, description="The metric that matters; by default, the only one.")
    proxy: Name | list[Name] | None = Field(
        default=None,
        description="Optional: the early metric that launches are decided on today, or a list with that one first. "
        "The model uses every metric either way.",
    )
    guardrails: dict[Name, Annotated[float, Field(ge=0)]] = Field(
        default={},
        description="For each guardrail metric, the true harm that is tolerated, in its effect units: with lifts, "
        "2 is 2%.",
    )
    guardrail_risk: float = Field(
        default=1 / 3,
        gt=0,
        lt=1,
        description="The largest chance of true harm past a guardrail's tolerance at which a variant may ship.",
    )
    additive: bool | None = Field(
        default=None,
        description="Whether launches' effects add up, as on one product; false for tests on separate items, such "
        "as headlines. By default, judged from the data.",
    )
    noise_correlation: _Noise = Field(
        default=None,
        description="Optional: user-level correlations as measured. `FILE.csv` is a matrix with the metrics' names "
        "along both edges. For the proxy and the goal alone: a number, `nested` or `aa`, or one of those for each "
        "proxy. It overrides the column `noise_corr`. What is not given is learnt from the history.",
    )
    noise_range: Annotated[list[Correlation], Field(min_length=2)] = Field(
        default=[-0.3, 0.0, 0.3, 0.6, 0.9],
        description="Plausible noise correlations, across which a verdict on a true correlation must hold if none "
        "was measured; mirrored if the observed effects correlate negatively.",
    )
    complete_export: bool = Field(
        default=False,
        description="Vouch that no result was left out of the data for its outcome, however much it looks so.",
    )
    audit: AuditParameters = Field(default=AuditParameters(), description="The audit.")
    priors: PriorParameters = Field(
        default=PriorParameters(),
        description="The priors of the fit of a proxy and the goal in *Beyond Correlation*. No decision rests on it.",
    )
    engine: Literal["importance", "nuts"] = Field(default="importance", description="How to compute that fit.")
    compare_engines: bool = Field(default=False, description="Also fit the paper's latent model in PyMC, and compare.")
    corpora: int = Field(
        default=100, ge=2, le=1_000_000, description="How many corpora that paper's release study simulates."
    )
    corpus_size: int | None = Field(
        default=None,
        ge=2,
        le=100_000,
        description="Experiments in each; by default as many as the history has, up to 100.",
    )
    sensitivity_corpora: int = Field(
        default=20, ge=0, description="How many corpora each scenario of the sensitivity study has; 0 skips it."
    )
    sequential: bool = Field(default=False, description="Whether a simulated decision uses only earlier experiments.")
    world: StudyWorld | None = Field(
        default=None, description="True parameters for that paper's release study, instead of its fit."
    )
    ship_cost: float = Field(
        default=0.0,
        ge=0,
        description="What shipping one change costs, as an effect on the goal: with lifts, 0.05 is 0.05%.",
    )
    least_gain: float | None = Field(
        default=None,
        ge=0,
        description="The smallest expected effect on the goal that is worth shipping, beside any `ship_cost`: with "
        "lifts, 0.1 is 0.1%. By default, the one that keeps about 95% of the history's expected gain.",
    )
    harm_margin: float | None = Field(
        default=None,
        gt=0,
        description="The harm to the goal that a non-inferiority test may do to those it reaches: with lifts, 0.5 is "
        "0.5%. By default, the goal's typical standard error.",
    )
    goal_value: GoalValue | None = Field(default=None, description="What the goal is worth, to give gains in money.")
    practice: _Practice = Field(
        default=None,
        description="Today's rule, as `{metric: NAME, z: 1.96, vetoes: [NAME]}`, or one of those for each area. What "
        "is not stated is found from what shipped.",
    )
    rule: Literal["model", "practice"] | None = Field(
        default=None, description="The rule that `score` applies; by default, the one that the report recommends."
    )
    previous: Name | None = Field(default=None, description="An earlier run's folder, to show what has changed since.")
    seed: int = Field(default=1, ge=0, description="The seed of everything random.")
    workers: int | None = Field(default=None, ge=1, description="Threads for simulations; by default, one a core.")
    simulate: Simulation = Field(default=Simulation(), description="The history to simulate when there is no `data`.")
    published: Published = Field(default=Published(), description="Figures from a paper.")

    @property
    def proxies(self) -> list[str]:
        return [self.proxy] if isinstance(self.proxy, str) else list(dict.fromkeys(self.proxy or []))

    @property
    def stated_rules(self) -> dict[str, StatedRule]:
        """`practice` by area, with one rule for all areas under ""."""
        return {"": self.practice} if isinstance(self.practice, StatedRule) else self.practice or {}

    @property
    def named_metrics(self) -> dict[str, list[str]]:
        """The metrics that each key names, all of which the data must hold."""
        return {
            "goal": [self.goal] if self.goal else [],
            "proxy": self.proxies,
            "labels": list(self.labels),
            "guardrails": list(self.guardrails),
            "practice": [name for rule in self.stated_rules.values() for name in (rule.metric, *rule.vetoes)],
            "audit.key_metrics": self.audit.key_metrics,
        }

    @property
    def in_effect_units(self) -> list[str]:
        """The keys that are set to a size of effect, which means nothing until the effects' units are known."""
        sizes = {"guardrails": max(self.guardrails.values(), default=0), "harm_margin": self.harm_margin}
        sizes |= {"ship_cost": self.ship_cost, "least_gain": self.least_gain}
        return [key for key, size in sizes.items() if size]

    @property
    def noise_file(self) -> str | None:
        """The path of the matrix of noise correlations, if `noise_correlation` is one."""
        given = self.noise_correlation
        return given if isinstance(given, str) and given not in ("nested", "aa") else None

    def noise_for(self, proxy: str) -> NoiseSetting | None:
        given = None if self.noise_file else self.noise_correlation
        return cast(NoiseSetting | None, given.get(proxy) if isinstance(given, dict) else given)

    @field_validator("goal_value", mode="before")
    @classmethod
    def _with_a_currency(cls, value: object) -> object:
        if isinstance(value, int | float | str):
            raise ValueError("write it as `{per_year: 50000000, currency: USD}`")
        return value

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.goal_value and self.effect_scale != "lift":
            raise ValueError("`goal_value` turns percent lifts into money, so `effect_scale` must be `lift`")
        if self.goal in self.proxies:
            raise ValueError(f"`proxy` and `goal` are both {self.goal!r}; a metric cannot be its own proxy")
        if isinstance(self.noise_correlation, dict) and (odd := set(self.noise_correlation) - set(self.proxies)):
            raise ValueError(f"`noise_correlation` names {min(odd)!r}, which is not listed in `proxy`")
        if self.data is None and self.simulate.company and self.effect_scale != "lift":
            raise ValueError("the simulated company's effects are lifts, so `effect_scale` must be `lift`")
        if self.sensitivity_corpora == 1:
            raise ValueError("`sensitivity_corpora` must be 0, or at least 2 to give intervals")
        return self
