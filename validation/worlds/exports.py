"""Exports that are broken or selected, and honest ones that could be taken for such."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from numpy.random import Generator

from abtails.parameters.data import DataParameters
from validation.worlds import company, pitfalls

World = Callable[[Generator], pd.DataFrame]


def pitfall(name: str, *without: str, **settings: float) -> World:
    return lambda rng: getattr(pitfalls, name)(rng, **settings).drop(columns=["true", *without])


def shop(*without: str, **changes: float) -> World:
    each = company.Company(**vars(company.SHOP) | changes)
    return lambda rng: company.simulate(each, int(rng.integers(2**31)))[0].drop(columns=list(without))


def undeclared(world: World) -> World:
    """A world's arms as effects and errors, of a kind that the export does not name."""
    kept = ["experiment", "variant", "metric", "area", "date", "days", "effect", "se"]
    return lambda rng: DataParameters().load(world(rng)).table[kept].dropna(axis=1, how="all")


def filtered(world: World, keep: Callable[[pd.Series], pd.Series], others: float = 0.0) -> World:
    """The results whose z-scores pass `keep`, and the share `others` of the rest."""

    def export(rng: Generator) -> pd.DataFrame:
        rows = world(rng)
        return rows[keep(rows["effect"] / rows["se"]) | (rng.random(len(rows)) < others)]

    return export


def effects(effect: np.ndarray, se: np.ndarray) -> pd.DataFrame:
    return pd.DataFrame({"experiment": range(len(se)), "effect": effect, "se": se})


def fat_tails(experiments: int) -> World:
    def export(rng: Generator) -> pd.DataFrame:
        se = rng.lognormal(0, 0.35, experiments)
        return effects(rng.normal(rng.standard_t(3, experiments), se), se)

    return export


def small_surfaces(power: float) -> World:
    """Effects that are good on average, and truly grow with this power of the error."""

    def export(rng: Generator) -> pd.DataFrame:
        se = rng.lognormal(0, 0.7, 400)
        return effects(rng.normal(se**power * rng.normal(0.8, 0.7, se.size), se), se)

    return export


def growing_traffic(rng: Generator) -> pd.DataFrame:
    """Early tests are small and win, and late ones are large and lose."""
    rows = pitfalls.drying_up(rng, last=-1.5)
    se = rows["se"] * np.linspace(2, 0.5, len(rows))
    return rows.assign(se=se, effect=rng.normal(rows["true"], se)).drop(columns="true")


def own_variances(control: int, treated: int) -> World:
    """No true effect on a skewed metric, with errors from each arm's own variance."""

    def export(rng: Generator) -> pd.DataFrame:
        arms = pitfalls.unequal_split(rng, control=control, treated=treated)
        mean, variance = (column.to_numpy().reshape(-1, 2) for column in (arms["mean"], arms["variance"] / arms["n"]))
        return effects(mean[:, 1] - mean[:, 0], np.sqrt(variance.sum(axis=1)))

    return export


def ratio_lifts(size_spread: float) -> World:
    """Treatment over control, with the delta method's error, in tests whose log sizes have this spread."""

    def export(rng: Generator) -> pd.DataFrame:
        expected = 40 * rng.lognormal(0, size_spread, 300) * rng.lognormal(0, 0.3, (2, 300))
        control, treated = 1 + rng.poisson(expected)
        return effects(treated / control - 1, treated / control * np.sqrt(1 / control + 1 / treated))

    return export


def _wins(z: pd.Series) -> pd.Series:
    return z > 1.96


PITFALLS = (
    *("unequal_split", "stopped_early", "small_errors", "confirmed_winners"),
    *("mostly_null", "drying_up", "hidden_reason"),
)
HONEST: dict[str, World] = {name: pitfall(name) for name in PITFALLS} | {
    "stopped_early, without days": pitfall("stopped_early", "days"),
    "stopped_early, 2,000 with larger effects, without days": pitfall("stopped_early", "days", n=2000, spread=0.05),
    "stopped_early, as effects": undeclared(pitfall("stopped_early")),
    "stopped_early, as effects without days": undeclared(pitfall("stopped_early", "days", n=600, spread=0.04)),
    "Effects grow with the root of the error": small_surfaces(0.5),
    "Effects grow faster than the error": small_surfaces(1.5),
    "Traffic grows while ideas dry up": growing_traffic,
}
BROKEN: dict[str, World] = {
    "Winners only": filtered(fat_tails(300), _wins),
    "Positive results only": filtered(fat_tails(300), lambda z: z > 0),
    "Significant results only": filtered(fat_tails(300), lambda z: z.abs() > 1.96),
    "Winners only, stopped early": filtered(undeclared(pitfall("stopped_early", n=400)), _wins),
    "Ratio lifts": ratio_lifts(0.0),
    "Each arm's own variance, 10:90": own_variances(10_000, 90_000),
    "Each arm's own variance, 90:10": own_variances(90_000, 10_000),
}
HARD_TO_SEE: dict[str, World] = {
    "Ratio lifts, in tests of very different sizes": ratio_lifts(0.7),
    "Winners and a tenth of the rest, of 300": filtered(fat_tails(300), _wins, 0.1),
    "Winners and a tenth of the rest, of 1,000": filtered(fat_tails(1000), _wins, 0.1),
    "Winners and a fifth of the rest, of 5,000": filtered(fat_tails(5000), _wins, 0.2),
}
