"""The parameters of simulated histories, and of the release study's world."""

import math
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from abtails.parameters.data import Name, Section

Correlation = Annotated[float, Field(gt=-1, lt=1)]
TailIndex = Annotated[float, Field(ge=0.2, le=1000)] | Literal["normal"]


def tail_index(value: float | str) -> float:
    return math.inf if value == "normal" else float(value)


class Effects(Section):
    """A Student-t distribution."""

    location: float = Field(default=0.0, description="The centre of the effects.")
    scale: float = Field(ge=0, description="The scale of the effects.")
    alpha: TailIndex = Field(description="The tail index, or `normal`.")

    @property
    def student_t(self) -> tuple[float, float, float]:
        """The location, the scale and the tail index, as a `Prior` takes them."""
        return self.location, self.scale, tail_index(self.alpha)


class SimulatedMetric(Effects):
    name: Name = Field(description="The metric's name.")
    se: float = Field(gt=0, description="The median standard error.")


class SimulatedProxy(Section):
    name: Name = Field(default="conversion", description="The proxy's name.")
    location: float = Field(default=-0.01, description="The centre of its true effects.")
    scale: float = Field(default=0.08, ge=0, description="The scale of its true effects.")
    se: float = Field(default=0.08, gt=0, description="Its median standard error.")
    true_corr: Correlation = Field(default=0.8, description="How its true effects correlate with the goal's.")
    noise_corr: Correlation = Field(default=0.5, description="How its noise correlates with the goal's.")


class SimulatedArea(Section):
    name: Name = Field(description="The area's name.")
    size: float = Field(gt=0, description="Its relative number of experiments.")
    effects: Effects | None = Field(default=None, description="Its own distribution of effects on the goal.")


class Simulation(Section):
    """The history that is simulated when there is no `data`. Effects are percent lifts."""

    company: bool = Field(
        default=False, description="Simulate the example company. Only `experiments` and `audited` then apply."
    )
    experiments: int = Field(default=800, ge=1, le=2_000_000, description="The number of experiments.")
    variants: int = Field(default=1, ge=1, le=20, description="The number of treatments in each experiment.")
    goal: SimulatedMetric = Field(
        default=SimulatedMetric(name="revenue", location=-0.02, scale=0.1, alpha=1.8, se=0.2),
        description="The goal metric.",
    )
    proxy: SimulatedProxy | None = Field(
        default=SimulatedProxy(),
        description="The early metric on which you currently decide launches. If you list several, put that one first.",
    )
    other_metrics: list[SimulatedMetric] = Field(default=[], description="Further, independent metrics.")
    areas: list[SimulatedArea] = Field(
        default=[
            SimulatedArea(name=name, size=size) for name, size in (("Search", 5), ("Checkout", 3), ("Onboarding", 2))
        ],
        description="The product areas.",
    )
    se_spread: float = Field(default=0.35, ge=0, le=2, description="The standard deviation of the log standard error.")
    fluke_share: float = Field(default=0.0, ge=0, le=1, description="The share of results that are invalid.")
    flukes: Effects | None = Field(default=None, description="The distribution of invalid results on the goal.")
    audited: bool = Field(default=False, description="Whether to simulate a completed, accurate audit.")
    split_faults: float = Field(
        default=0.02, ge=0, le=1, description="The share of experiments with a sample ratio mismatch."
    )
    missing_goal: float = Field(
        default=0.03, ge=0, lt=1, description="The share of experiments still waiting for the goal."
    )
    offline_scores: int = Field(default=2, ge=0, le=8, description="The number of offline scores.")
    offline_experiments: int = Field(default=150, ge=0, description="How many experiments have offline scores.")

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
    true_corr: Correlation = Field(default=-0.2, description="The correlation of the true effects.")
    nu: TailIndex = Field(default=10.0, description="The degrees of freedom, or `normal`.")
    location_proxy: float = Field(default=0.0, description="The centre of true effects on the proxy.")
    location_goal: float = Field(default=0.0, description="The centre of true effects on the goal.")
    se_proxy: float = Field(default=1.0, gt=0, description="The proxy's median standard error.")
    se_goal: float = Field(default=0.5, gt=0, description="The goal's median standard error.")
    se_spread: float = Field(default=0.2, ge=0, le=2, description="The standard deviation of the log standard error.")
    noise_corr: Correlation = Field(default=0.9, description="The correlation of the noise.")
