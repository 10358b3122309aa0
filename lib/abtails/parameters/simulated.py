"""The parameters that describe something simulated: a history, or a world to score release rules in."""

import math
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from abtails.papers.prior import Prior
from abtails.parameters.data import Name, Section
from abtails.simulate.history import Area, Metric, Recipe
from abtails.simulate.world import World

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
    def prior(self) -> Prior:
        return Prior(self.location, self.scale, tail_index(self.alpha))


class SimulatedMetric(Effects):
    name: Name = Field(description="The metric's name.")
    se: float = Field(gt=0, description="Its median standard error.")

    def build(self) -> Metric:
        return Metric(self.name, self.prior, self.se)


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

    def build(self) -> Recipe:
        goal, proxy = self.goal.build(), self.proxy
        return Recipe(
            goal=goal,
            proxy=Metric(proxy.name, Prior(proxy.location, proxy.scale, goal.prior.alpha), proxy.se) if proxy else None,
            true_corr=proxy.true_corr if proxy else 0.0,
            noise_corr=proxy.noise_corr if proxy else 0.0,
            others=tuple(metric.build() for metric in self.other_metrics),
            areas=tuple(Area(a.name, a.size, (a.effects or self.goal).prior) for a in self.areas),
            fluke=self.flukes.prior if self.flukes else None,
            **self.model_dump(exclude={"company", "goal", "proxy", "other_metrics", "areas", "flukes", "audited"}),
        )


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

    def build(self) -> World:
        shape = [self.scale_proxy, self.scale_goal, self.true_corr, tail_index(self.nu)]
        return World.from_parameters(
            np.array([*shape, self.location_proxy, self.location_goal]),
            se=(self.se_proxy, self.se_goal),
            se_spread=self.se_spread,
            noise_corr=self.noise_corr,
        )
