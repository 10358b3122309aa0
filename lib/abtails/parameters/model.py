"""Every parameter of a report, with its default."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from abtails.audit.validity import AuditPlan
from abtails.papers.noise import Setting
from abtails.papers.proxy import ProxyPriors
from abtails.parameters.data import DataParameters, Name, Section
from abtails.parameters.simulated import Correlation, Effects, Simulation, StudyWorld, TailIndex, tail_index

_Noise = Correlation | Literal["nested", "aa"]


class Audit(Section):
    """What the audit worksheet lists, and how its answers become weights."""

    worksheet: Name | None = Field(default=None, description="Your filled-in copy of a run's `audit.xlsx`.")
    largest: int = Field(default=100, ge=0, description="How many of the largest effects on the goal to list.")
    top_share: float = Field(default=0.02, ge=0, le=1, description="The share of largest effects on each key metric.")
    random: int = Field(default=100, ge=0, description="How many comparisons to list at random.")
    key_metrics: list[Name] = Field(default=[], description="The key metrics besides the goal; by default, all.")
    weights: Literal["random", "appendix"] = Field(
        default="random",
        description="Unaudited rows take the validity of the audited rows that are not extreme (`random`), or "
        "the LASSO's prediction (`appendix`).",
    )

    def plan(self, metrics: list[str], goal: str | None) -> AuditPlan:
        key = [metric for metric in dict.fromkeys([goal, *(self.key_metrics or metrics)]) if metric is not None]
        return AuditPlan(key, self.largest, self.top_share, self.random)


class Priors(Section):
    """The priors of the joint model of a proxy and the goal."""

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

    def in_units(self, proxy_size: float, goal_size: float) -> ProxyPriors:
        proxy, goal = self.scale_proxy or proxy_size, self.scale_goal or goal_size
        widths = (self.location_width * proxy, self.location_width * goal)
        return ProxyPriors(
            scale_mean=(proxy, goal),
            location_sd=widths if self.locations == "estimate" else None,
            nu_floor=self.nu_floor,
            nu_mean=self.nu_mean,
            nu=None if self.nu is None else tail_index(self.nu),
        )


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
        description="The proxy metric, or a list of candidates to rank, of which the first is the one in use.",
    )
    noise_correlation: _Noise | dict[Name, _Noise] | None = Field(
        default=None,
        description="The user-level correlation of the proxy and the goal as measured: a number, `nested` or "
        "`aa`, or one of those for each proxy. It overrides the column `noise_corr`.",
    )
    noise_range: Annotated[list[Correlation], Field(min_length=2)] = Field(
        default=[-0.3, 0.0, 0.3, 0.6, 0.9],
        description="Plausible noise correlations, mirrored if the observed effects correlate negatively.",
    )
    complete_export: bool = Field(
        default=False,
        description="Vouch that no result was left out of the data for its outcome, however much it looks so.",
    )
    audit: Audit = Field(default=Audit(), description="The audit.")
    priors: Priors = Field(default=Priors(), description="The joint model's priors.")
    engine: Literal["importance", "nuts"] = Field(default="importance", description="How to fit the joint model.")
    compare_engines: bool = Field(default=False, description="Also fit the paper's latent model in PyMC, and compare.")
    corpora: int = Field(default=200, ge=2, le=1_000_000, description="How many corpora the release study simulates.")
    corpus_size: int | None = Field(
        default=None,
        ge=2,
        le=100_000,
        description="Experiments in each; by default as many as the history has, up to 100.",
    )
    sensitivity_corpora: int = Field(
        default=50, ge=0, description="How many corpora each scenario of the sensitivity study has; 0 skips it."
    )
    sequential: bool = Field(default=False, description="Whether a simulated decision uses only earlier experiments.")
    world: StudyWorld | None = Field(
        default=None, description="True parameters for the release study, instead of the fit."
    )
    ship_cost: float = Field(
        default=0.0,
        ge=0,
        description="What shipping one change costs, as an effect on the goal: with lifts, 0.05 is 0.05%.",
    )
    previous: Name | None = Field(default=None, description="An earlier run's folder, to show what has changed since.")
    seed: int = Field(default=1, ge=0, description="The seed of everything random.")
    workers: int | None = Field(default=None, ge=1, description="Threads for simulations; by default, one a core.")
    simulate: Simulation = Field(default=Simulation(), description="The history to simulate when there is no `data`.")
    published: Published = Field(default=Published(), description="Figures from a paper.")

    @property
    def proxies(self) -> list[str]:
        return [self.proxy] if isinstance(self.proxy, str) else list(dict.fromkeys(self.proxy or []))

    def noise_for(self, proxy: str) -> Setting:
        given = self.noise_correlation
        return given.get(proxy) if isinstance(given, dict) else given

    @field_validator("noise_correlation", mode="wrap")
    @classmethod
    def _plain_noise_error(cls, value: object, validate: Any) -> object:
        try:
            return validate(value)
        except ValueError:
            raise ValueError(
                f"{value!r} is not a number strictly between -1 and 1, `nested` or `aa`, or one of those for "
                "each proxy; at 1 or -1, one metric would be a copy of the other"
            ) from None

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.goal in self.proxies:
            raise ValueError(f"`proxy` and `goal` are both {self.goal!r}; a metric cannot be its own proxy")
        if isinstance(self.noise_correlation, dict) and (odd := set(self.noise_correlation) - set(self.proxies)):
            raise ValueError(f"`noise_correlation` names {min(odd)!r}, which is not listed in `proxy`")
        if self.sensitivity_corpora == 1:
            raise ValueError("`sensitivity_corpora` must be 0, or at least 2 to give intervals")
        return self
