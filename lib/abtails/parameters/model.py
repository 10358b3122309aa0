"""Every parameter of a report, with its default."""

from typing import Annotated, Literal, Self, cast

from pydantic import Field, field_validator, model_validator

from abtails.parameters.data import AuditParameters, DataParameters, Name, Names, Section, as_name, or_else
from abtails.parameters.simulation import Correlation, Effects, Simulation, StudyWorld, TailIndex

NoiseSetting = Correlation | Literal["nested", "aa"]
_MatrixFile = Annotated[Name, Field(pattern=r"(?i)\.(csv|tsv|xlsx|parquet)$")]


class PriorParameters(Section):
    """The priors of the fit of a proxy and the goal in *Beyond Correlation*."""

    scale_proxy: float | None = Field(
        default=None, gt=0, description="The prior mean of the proxy's scale. By default, it follows the data."
    )
    scale_goal: float | None = Field(default=None, gt=0, description="The prior mean of the goal's scale.")
    locations: Literal["estimate", "zero"] = Field(
        default="estimate", description="Whether to `estimate` the centres, or fix them at `zero` as the paper does."
    )
    location_width: float = Field(
        default=1.0, gt=0, description="Each centre's prior standard deviation, relative to the scale's prior mean."
    )
    nu: TailIndex | None = Field(
        default=None, description="Fixed degrees of freedom, or `normal`. By default, they are estimated."
    )
    nu_floor: float = Field(default=0.3, ge=0.2, description="The smallest degrees of freedom allowed.")
    nu_mean: float = Field(default=10.0, gt=0, le=1000, description="Their prior mean above that floor.")


class PublishedPlanning(Effects):
    sigma: float = Field(gt=0, description="A test's standard error times the square root of its users.")
    users: float = Field(gt=0, description="The number of users in a test.")
    figures: dict[str, float] = Field(default={}, description="The published figures, named as in `results.json`.")


class Published(Section):
    """Figures from a paper, to print beside the report's own."""

    planning: PublishedPlanning | None = Field(
        default=None, description="The distribution from which to recompute published planning figures."
    )
    release: dict[str, dict[str, float]] = Field(
        default={},
        description="Each rule's `release_rate`, `cte` per 10,000 experiments and `type_s`, and the `mse` and `mae` "
        "of `observed` and `posterior`.",
    )


class GoalValue(Section):
    """What the goal is worth to the company."""

    per_year: float = Field(
        gt=0, description="The goal's company-wide value in a year. For a weighted goal, that of its first part."
    )
    currency: Name = Field(min_length=1, description="The currency, such as `EUR` or `$`.")


class StatedRule(Section):
    """Ship the variant with the best z-score on `metric`, if that is above `z` and no veto is significantly harmed."""

    metric: Name = Field(description="The metric on which the best variant is chosen, or `primary_metric`.")
    z: float = Field(default=1.96, description="The z-score that the variant must exceed.")
    vetoes: Names = Field(default=[], description="The metrics on which a significant loss blocks a launch.")


_Goal = Annotated[
    Name | Annotated[dict[Name, Annotated[float, Field(gt=0)]], Field(min_length=1, max_length=6)] | None,
    or_else(
        "write one metric's name, or up to six metrics with positive weights, as `{revenue: 1, retention: 2}`; if a "
        "fall in one is good, list it in `lower_is_better`"
    ),
]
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
    source: Name | None = Field(default=None, description="A credit or caveat to print on the first page.")
    labels: dict[Name, Name] = Field(default={}, description="The name to show for each metric in the report.")
    goal: _Goal = Field(
        default=None,
        description="The metric that you want to improve, or a weighted sum such as `{revenue: 1, retention: 2}`. It "
        "is required if there are several metrics.",
    )
    proxy: Name | list[Name] | None = Field(
        default=None, description="The early metric that you decide launches on today. In a list, put that one first."
    )
    guardrails: dict[Name, Annotated[float, Field(ge=0)]] = Field(
        default={}, description="The harm that you tolerate on each guardrail metric. With lifts, 2 means 2%."
    )
    guardrail_risk: float = Field(
        default=1 / 3,
        gt=0,
        lt=1,
        description="The highest acceptable probability that a launch's true harm exceeds a guardrail's tolerance.",
    )
    additive: bool | None = Field(
        default=None,
        description="Whether the effects of launches add up. Set it to false for tests on separate items, such as "
        "headlines. By default, it is inferred from the data.",
    )
    noise_correlation: _Noise = Field(
        default=None,
        description="Measured correlations between the metrics' noise, as a matrix in a file. For just a proxy and "
        "the goal, give a number, `nested` or `aa`, or one for each proxy. This overrides the column `noise_corr`.",
    )
    noise_range: Annotated[list[Correlation], Field(min_length=2)] = Field(
        default=[-0.3, 0.0, 0.3, 0.6, 0.9],
        description="The noise correlations to try if none was measured. Their signs flip if the observed effects "
        "correlate negatively.",
    )
    complete_export: bool = Field(
        default=False, description="Confirm that no result was left out because of its outcome."
    )
    audit: AuditParameters = Field(default=AuditParameters(), description="Settings for the audit worksheet.")
    priors: PriorParameters = Field(
        default=PriorParameters(), description="The priors of the model of a proxy and the goal."
    )
    engine: Literal["importance", "nuts"] = Field(
        default="importance", description="How to fit that model: `importance` sampling or `nuts`."
    )
    compare_engines: bool = Field(
        default=False, description="Also fit the paper's own formulation in PyMC, and compare."
    )
    corpora: int = Field(default=100, ge=2, le=1_000_000, description="How many histories the release simulation uses.")
    corpus_size: int | None = Field(
        default=None,
        ge=2,
        le=100_000,
        description="The size of each simulated history. By default, the size of yours, up to 100 experiments.",
    )
    sensitivity_corpora: int = Field(
        default=20, ge=0, description="How many histories each sensitivity scenario simulates. 0 skips them."
    )
    sequential: bool = Field(default=False, description="Whether a simulated decision uses only earlier experiments.")
    world: StudyWorld | None = Field(
        default=None, description="True parameters for the release simulation, in place of fitted ones."
    )
    ship_cost: float = Field(
        default=0.0,
        ge=0,
        description="The cost of shipping a change, as a company-wide effect on the goal. With lifts, 0.05 means "
        "0.05%.",
    )
    least_gain: float | None = Field(
        default=None,
        ge=0,
        description="The smallest expected effect on the goal that is worth shipping. With lifts, 0.1 means 0.1%. The "
        "default keeps about 95% of the history's expected gain.",
    )
    harm_margin: float | None = Field(
        default=None,
        gt=0,
        description="The harm to the goal that a non-inferiority test may do. With lifts, 0.5 means 0.5%. The default "
        "is the goal's typical standard error.",
    )
    goal_value: GoalValue | None = Field(
        default=None, description="What the goal is worth, so that gains can be given in money."
    )
    practice: _Practice = Field(
        default=None,
        description="Your current release rule, or one for each area. By default, it is inferred from what shipped.",
    )
    rule: Literal["model", "practice"] | None = Field(
        default=None,
        description="Whether `score` applies the `model` rule or your `practice`. By default, it follows the report's "
        "advice.",
    )
    previous: Name | None = Field(default=None, description="An earlier run's folder, to show what has changed.")
    seed: int = Field(default=1, ge=0, description="The random seed.")
    workers: int | None = Field(
        default=None, ge=1, description="The number of threads for simulations. By default, one per core."
    )
    simulate: Simulation = Field(default=Simulation(), description="The history to simulate when there is no `data`.")
    paper_tables: bool = Field(
        default=False,
        description="Add a chapter with the two papers' own tables and figures. Any `published` figures also turn it "
        "on.",
    )
    published: Published = Field(default=Published(), description="A paper's figures, to print beside the report's.")

    @property
    def goal_parts(self) -> list[str]:
        """The goal, or the metrics of which it is a weighted sum."""
        return [self.goal] if isinstance(self.goal, str) else list(self.goal or {})

    @property
    def goal_weights(self) -> dict[str, float]:
        """Empty unless the goal is a weighted sum."""
        return self.goal if isinstance(self.goal, dict) else {}

    @property
    def worth_of_goal(self) -> GoalValue | None:
        """`goal_value`, with a weighted goal counted in units of its first part."""
        if not self.goal_value:
            return None
        first = next(iter(self.goal_weights.values()), 1.0)
        return self.goal_value.model_copy(update={"per_year": self.goal_value.per_year / first})

    @property
    def proxies(self) -> list[str]:
        return [self.proxy] if isinstance(self.proxy, str) else list(dict.fromkeys(self.proxy or []))

    @property
    def wants_paper_tables(self) -> bool:
        return bool(self.paper_tables or self.published.planning or self.published.release)

    @property
    def stated_rules(self) -> dict[str, StatedRule]:
        """`practice` by area, with one rule for all areas under ""."""
        return {"": self.practice} if isinstance(self.practice, StatedRule) else self.practice or {}

    @property
    def named_metrics(self) -> dict[str, list[str]]:
        """The metrics that each key names, all of which the data must hold."""
        return {
            "goal": self.goal_parts,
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

    @field_validator("goal", mode="before")
    @classmethod
    def _named(cls, goal: object) -> object:
        return as_name(goal)

    @field_validator("goal")
    @classmethod
    def _one_metric_or_several(cls, goal: str | dict[str, float] | None) -> str | dict[str, float] | None:
        if not isinstance(goal, dict) or len(goal) > 1:
            return goal
        ((metric, weight),) = goal.items()
        if weight != 1:
            raise ValueError(f"a single metric needs no weight; write `goal: {metric}`")
        return metric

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
        if isinstance(self.goal, str) and self.goal in self.proxies:
            raise ValueError(f"`proxy` and `goal` are both {self.goal!r}; a metric cannot be its own proxy")
        if isinstance(self.noise_correlation, dict) and (odd := set(self.noise_correlation) - set(self.proxies)):
            raise ValueError(f"`noise_correlation` names {min(odd)!r}, which is not listed in `proxy`")
        if self.data is None and self.simulate.company and self.effect_scale != "lift":
            raise ValueError("the simulated company's effects are lifts, so `effect_scale` must be `lift`")
        if self.sensitivity_corpora == 1:
            raise ValueError("`sensitivity_corpora` must be 0, or at least 2 to give intervals")
        return self
