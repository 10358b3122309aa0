"""`score` on running tests, and totals where effects fade."""

import math
import tempfile
import warnings
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

import abtails
from abtails.parameters.load import read_file
from validation.checks import Check
from validation.companies import HISTORIES, KEY, STUDIO, TRAVEL, Company, aligned
from validation.histories import repeat, stored
from validation.worlds import studio, travel

_ROOT = Path(__file__).parents[1]
ASOS = _ROOT.parent / "shared/data/asos_digital_experiments.csv"
SHARES = (0.1, 0.25, 0.5)
ASKED, FRESH = 20, 500


def _flips(name: str, found: pd.DataFrame) -> Check:
    """`found` has a row for each independent group of decisions."""
    excess = found["flips"] - found["expected"]
    error = max(np.sqrt(len(excess)) * excess.std(), np.sqrt(found["variance"].sum()))
    measured = f"{found['flips'].sum():,.0f} against {found['expected'].sum():,.1f} ± {error:.1f}"
    return Check(name, "flips, against `prob_flip`'s sum", measured, "2 errors", bool(abs(excess.sum()) <= 2 * error))


def _tally(early: pd.DataFrame, final: pd.DataFrame) -> dict[str, float]:
    both = early.drop_duplicates(KEY).join(final.groupby(KEY)["decision"].first().rename("final"), on=KEY)
    both = both[both["prob_flip"].notna() & both["final"].isin(["ship", "do_not_ship"])]
    chance = both["prob_flip"]
    flips = (both["leaning"] != both["final"]).sum()
    return {"flips": flips, "expected": chance.sum(), "variance": (chance * (1 - chance)).sum()}


def _left_out(experiment: str, *, snapshots: bool) -> list[dict[str, float]]:
    rows, params = pd.read_csv(ASOS, dtype={"experiment_id": str}), read_file(_ROOT / "params/asos.yml")
    del params["data"]
    own, others = (rows[(rows["experiment_id"] == experiment) == side] for side in (True, False))
    if not snapshots:
        last = others.groupby(["experiment_id", "variant_id", "metric_id"])["time_since_start"].transform("max")
        others = others[others["time_since_start"] == last]
    days, found = own["time_since_start"], []
    with tempfile.TemporaryDirectory() as name, warnings.catch_warnings(action="ignore"):
        run = stored(abtails.analyse(others, **params), Path(name))
        final = abtails.score(run, own)
        for share in SHARES:
            day = days.iloc[(days - share * days.max()).abs().argmin()]
            if abs(np.log(day / days.max() / share)) > np.log(1.5):
                continue
            early = abtails.score(run, own[days <= day].assign(status="running", planned_days=days.max()))
            both = early.dropna(subset="final_lower").merge(final, on=[*KEY, "metric"], suffixes=("", " at the end"))
            covered = both["effect at the end"].between(both["final_lower"], both["final_upper"])
            found.append({"test": experiment, "share": share, "covered": covered.sum(), "results": len(both)})
            found[-1] |= _tally(early, final)
    return found


def asos() -> Iterator[Check]:
    """Each experiment is scored by a run of all the others, at its snapshot nearest to each share of its length."""
    if not ASOS.exists():
        yield Check("ASOS", "skipped", f"{ASOS.name} is not in ../shared/data")
        return
    experiments = pd.read_csv(ASOS, dtype={"experiment_id": str})["experiment_id"].unique()
    for name, snapshots in {"ASOS": True, "ASOS, from last snapshots alone": False}.items():
        each = Parallel(n_jobs=-1)(delayed(_left_out)(one, snapshots=snapshots) for one in experiments)
        found = pd.DataFrame(row for rows in each for row in rows)
        for share, own in found.groupby("share"):
            figure = f"interval covers {own['results'].sum()} final results, from {share:.0%} of the length"
            yield Check.share(name, figure, own["covered"].sum() / own["results"].sum(), 0.92, 0.98)
        yield _flips(name, found.groupby("test").sum())


def _studio(seed: int, experiments: int, novelty: float = 0.0) -> tuple[pd.DataFrame, pd.DataFrame]:
    arms, truth = studio.simulate(seed, experiments, novelty=novelty, weekly=True)
    return arms, truth.set_index(KEY)


def _travel(seed: int, experiments: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    arms, truth = travel.simulate(seed, experiments, weekly=True)
    return arms.drop(columns="traffic_share"), truth.set_index(KEY)


_WEEKLY = {STUDIO.name: _studio, TRAVEL.name: _travel}


def _asked_weekly(company: Company, rng: np.random.Generator) -> dict[str, float]:
    """Fresh tests that have finished and whose goal is in, scored at the end of each of their weeks."""
    simulate, goal = _WEEKLY[company.name], company.settings["goal"]
    history, _ = simulate(int(rng.integers(2**63)), company.experiments)
    arms, truth = simulate(int(rng.integers(2**63)), FRESH)
    complete = (arms["metric"] == goal) & (arms.get("status") != "running")
    arms = arms[arms["experiment"].isin(arms.loc[complete, "experiment"])].drop(columns="shipped")
    length = arms.groupby("experiment")["days"].transform("max")
    with tempfile.TemporaryDirectory() as name, warnings.catch_warnings(action="ignore"):
        run = stored(abtails.analyse(history, **company.settings), Path(name))
        final, weeks = abtails.score(run, arms), {}
        for day in range(7, length.max(), 7):
            so_far = arms.assign(status="running", planned_days=length)[(arms["days"] <= day) & (length > day)]
            weeks[day] = abtails.score(run, so_far)

    def by_day(column: str) -> pd.DataFrame:
        """A row a variant, and a column a week. From the end of its test on, each has its final decision."""
        found = pd.DataFrame({day: each.groupby(KEY)[column].first() for day, each in weeks.items()}, last.index)
        return found.reindex(columns=days).mask(days >= lengths.to_numpy()[:, None], last, axis=0)

    last, days = final.groupby(KEY)["decision"].first(), np.arange(7, length.max() + 1, 7)
    lengths = arms.groupby(KEY)["days"].max()[last.index]
    true, decisions = truth.loc[last.index, goal].to_numpy(), by_day("decision")
    stop = decisions.isin(["ship", "do_not_ship"]).assign(end=True).to_numpy().argmax(axis=1).clip(max=days.size - 1)
    ships = decisions.to_numpy()[np.arange(stop.size), stop] == "ship"
    used = np.minimum(days[stop], lengths).groupby("experiment").max().sum()
    share = used / lengths.groupby("experiment").max().sum()
    # A cut that falls between two weeks is made at either, in proportion.
    leans = (by_day("leaning") == "ship").to_numpy(float)
    cut = [np.interp(share * each, days, row) for each, row in zip(lengths, leans, strict=True)]
    harm = truth.loc[last.index, list(company.settings["guardrails"])].min(axis=1).to_numpy() < -2
    early = ships & (days[stop] < lengths).to_numpy()
    tallies = pd.DataFrame(_tally(each, final) for each in weeks.values()).sum()
    gains = {"gain": true @ ships, "whole": true @ (last == "ship"), "cut": true @ cut, "days": share}
    return gains | dict(tallies) | {"early": early.sum(), "breaks": harm[early].sum()}


def stopping() -> Iterator[Check]:
    for company in STUDIO, TRAVEL:
        name = f"{company.name}, asked every week"
        found = repeat(name, partial(_asked_weekly, company), ASKED)
        total = found.sum()
        yield Check.ratio(name, "true gain, over that of whole tests", total["gain"], total["whole"], low=0.95)
        error = (found["gain"] - found["whole"] * total["gain"] / total["whole"]).sem() / found["whole"].mean()
        yield Check(name, "its standard error", f"{error:.3f}")
        yield Check.share(name, "days used", found["days"].mean(), high=0.75)
        yield Check.ratio(name, "true gain, over that of equal cuts", total["gain"], total["cut"], low=1)
        yield Check.share(name, "early launches that break a guardrail", total["breaks"] / total["early"], high=0.05)
        flips = _flips(name, found)
        yield flips if company is STUDIO else flips.without_target()


def _lasting(rng: np.random.Generator) -> dict[str, float]:
    arms, truth = _studio(int(rng.integers(2**63)), STUDIO.experiments, novelty=2)
    analysis, found = abtails.analyse(arms, **STUDIO.settings), {}
    true = aligned(truth, analysis.comparisons)[studio.METRICS]
    for metric, totals in list(analysis.impact.metrics.items())[1:]:
        counted = np.isfinite(analysis.comparisons.z_on(metric))
        total, real = totals.total, true.loc[analysis.launches.launched & counted, metric].sum()
        figures = {"covered": total.delivered.covers(real), "claimed": total.claimed, "true": real}
        figures |= {"estimated": total.delivered.mean, "width": total.delivered.upper - total.delivered.lower}
        found |= {f"{metric} {name}": value for name, value in figures.items()}
    return found | {"fades": analysis.fading is not None, "no total": math.isnan(analysis.impact.total.delivered.mean)}


def _until_flat(arms: pd.DataFrame) -> pd.DataFrame:
    """The studio's tests, each ended in the first week in which all its arms are within half an error on one metric."""
    own = arms[arms["metric"] == "d7_return"].groupby(["experiment", "days"])
    flat = (own["mean"].max() - own["mean"].min()) < 0.5 * np.sqrt(2 * own["variance"].mean() / own["n"].mean())
    ends = flat[flat].reset_index().groupby("experiment")["days"].min()
    return arms[~(arms["days"] > arms["experiment"].map(ends))]


def _claims_fading(company: Company, rng: np.random.Generator, *, stops: bool = False) -> dict[str, float]:
    arms, _ = _WEEKLY[company.name](int(rng.integers(2**63)), company.experiments)
    arms = _until_flat(arms) if stops else arms
    return {"fades": abtails.analyse(arms, **company.settings).fading is not None}


def fading() -> Iterator[Check]:
    name = "The studio, with novelty"
    mean = repeat(name, _lasting, HISTORIES).astype(float).mean()
    yield Check.share(name, "fading is found", mean["fades"])
    yield Check.share(name, "the goal, which has no snapshots, gets no lasting total", mean["no total"], 0.9)
    for metric in studio.METRICS[1:]:
        low = 0.9 if metric == "d7_return" else 0.0
        yield Check.share(name, f"interval covers the lasting total on {metric}", mean[f"{metric} covered"], low)
        figures = ", ".join(f"{mean[f'{metric} {each}']:.3g}" for each in ("claimed", "estimated", "true", "width"))
        yield Check(name, "its mean: claimed, estimated, true; its width", figures)
    for company, stops in (STUDIO, False), (TRAVEL, False), (STUDIO, True):
        name = f"{company.name}, with no novelty" + ", where flat tests are stopped" * stops
        claimed = repeat(name, partial(_claims_fading, company, stops=stops), 100)["fades"].mean()
        yield Check.share(name, "fading is claimed", claimed, high=0.05)
