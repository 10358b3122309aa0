"""Exports that are broken or selected, and honest ones that could be taken for such."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from numpy.random import Generator

from abtails import read_history
from validation.worlds import company, pitfalls, studio, travel

World = Callable[[Generator], pd.DataFrame]


def pitfall(name: str, *without: str, **settings: float) -> World:
    return lambda rng: getattr(pitfalls, name)(rng, **settings).drop(columns=["true", *without])


def shop(*without: str, **changes: float) -> World:
    each = company.Company(**vars(company.SHOP) | changes)
    return lambda rng: company.simulate(each, int(rng.integers(2**31)))[0].drop(columns=list(without))


def game_studio(rng: Generator) -> pd.DataFrame:
    return studio.simulate(int(rng.integers(2**31)))[0]


def travel_site(traffic: float = 1.0) -> World:
    return lambda rng: travel.simulate(int(rng.integers(2**31)), traffic=traffic)[0]


def launches_only(world: World) -> World:
    """The arms that shipped and their controls, with no column that says so."""

    def export(rng: Generator) -> pd.DataFrame:
        arms = world(rng)
        shipped = arms["shipped"].eq(True)
        launched = shipped.groupby(arms["experiment"]).transform("any")
        return arms[launched & (shipped | (arms["variant"] == "control"))].drop(columns="shipped")

    return export


def undeclared(world: World) -> World:
    """A world's arms as effects and errors, of a kind that the export does not name."""
    kept = ["experiment", "variant", "metric", "area", "date", "days", "effect", "se"]
    return lambda rng: read_history(world(rng))[kept].dropna(axis=1, how="all")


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


def conservative(world: World, factor: float) -> World:
    """Errors that are stated as this many times the real noise."""
    return lambda rng: world(rng).assign(se=lambda rows: factor * rows["se"])


def rounded(world: World, unit: float) -> World:
    return lambda rng: world(rng).assign(effect=lambda rows: unit * (rows["effect"] / unit).round())


def without_errors(world: World, lacks: Callable[[pd.Series], pd.Series]) -> World:
    """Every effect, but no error where the z-score passes `lacks`."""
    return lambda rng: world(rng).assign(se=lambda rows: rows["se"].mask(lacks(rows["effect"] / rows["se"])))


def errors_lost_at_random(rng: Generator) -> pd.DataFrame:
    rows = fat_tails(300)(rng)
    return rows.assign(se=rows["se"].mask(rng.random(len(rows)) < 0.3))


def one_team_without_errors(rng: Generator) -> pd.DataFrame:
    """The team that exports no errors runs small tests, whose effects are five times the others'."""
    rows = fat_tails(300)(rng).assign(area=rng.choice(["Search", "Checkout", "CRM"], 300))
    small = rows["area"] == "CRM"
    return rows.assign(effect=rows["effect"] * np.where(small, 5, 1), se=rows["se"].mask(small))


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
    "20 experiments": fat_tails(20),
    "60 experiments": fat_tails(60),
    "60 experiments, stopped early": pitfall("stopped_early", n=60),
    "100,000 experiments": fat_tails(100_000),
    "Every idea is about as good as its error": pitfall("mostly_null", n=60, real=1.0, mean=1.0, spread=0.0),
    "Ideas are good on average": small_surfaces(0.0),
    "Four ideas in ten win by far, and the rest do nothing": pitfall("mostly_null", real=0.4),
    "Four variants to a control": pitfall("best_of_siblings", n=50),
    "Errors are 1.4 times too large": conservative(fat_tails(300), 1.4),
    "Errors are twice too large, in 5,000": conservative(fat_tails(5000), 2.0),
    "Effects are rounded to about one error": rounded(fat_tails(2000), 1.0),
    "Errors are missing at random": errors_lost_at_random,
    "One team exports no errors": one_team_without_errors,
    "The three clearest results have no error": without_errors(fat_tails(100), lambda z: (-z.abs()).rank() <= 3),
}
# Complete histories that have much the shape of a log of launches.
LOOK_ALIKES: dict[str, World] = {
    "Errors are 1.4 times too large, and ideas are good on average": conservative(small_surfaces(0.0), 1.4),
    "Errors are 1.4 times too large, and a fifth of ideas win": conservative(pitfall("mostly_null", real=0.2), 1.4),
}
MISSING_ERRORS: dict[str, World] = {
    "No error unless significant": without_errors(fat_tails(300), lambda z: z.abs() < 1.96),
    "No error unless a winner": without_errors(fat_tails(300), lambda z: z < 1.96),
    "No error where p is over 0.5": without_errors(fat_tails(300), lambda z: z.abs() < 0.674),
    "No error where p is under 0.001": without_errors(fat_tails(300), lambda z: z.abs() > 3.29),
}
BROKEN: dict[str, World] = {
    "Winners only": filtered(fat_tails(300), _wins),
    "Positive results only": filtered(fat_tails(300), lambda z: z > 0),
    "Significant results only": filtered(fat_tails(300), lambda z: z.abs() > 1.96),
    "Winners only, stopped early": filtered(undeclared(pitfall("stopped_early", n=400)), _wins),
    "Launches only, of 10,000": pitfall("log_of_launches", n=10_000),
    "Ratio lifts": ratio_lifts(0.0),
    "Each arm's own variance, 10:90": own_variances(10_000, 90_000),
    "Each arm's own variance, 90:10": own_variances(90_000, 10_000),
}
HARD_TO_SEE: dict[str, World] = {
    "Ratio lifts, in tests of very different sizes": ratio_lifts(0.7),
    "Winners and a tenth of the rest, of 300": filtered(fat_tails(300), _wins, 0.1),
    "Winners and a tenth of the rest, of 1,000": filtered(fat_tails(1000), _wins, 0.1),
    "Winners and a fifth of the rest, of 5,000": filtered(fat_tails(5000), _wins, 0.2),
} | {
    f"Launches only, of {n:,}, with {harmless:.0%} harmless": pitfall("log_of_launches", n=n, harmless=harmless)
    for n in (1000, 3000)
    for harmless in (0.03, 0.12, 0.3)
}
