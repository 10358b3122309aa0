"""Upworthy's winners on half of each arm's traffic, against what the other half measured."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

import abtails
from abtails.parameters.load import read_file
from validation.checks import Check
from validation.histories import repeat

_ROOT = Path(__file__).parents[1]
FILE = _ROOT.parent / "shared/data/upworthy_exploratory.csv"


def halves(rng: np.random.Generator) -> dict[str, float]:
    """The mean claim, likely effect and held-out result of the first half's wins, and of its launches."""
    arms, params = pd.read_csv(FILE), read_file(_ROOT / "params/upworthy.yml")
    shown = rng.binomial(arms["impressions"], 0.5)
    clicks = rng.hypergeometric(arms["clicks"], arms["impressions"] - arms["clicks"], shown)
    del params["data"]
    seen = abtails.analyse(arms.assign(impressions=shown, clicks=clicks), **params).impact_table
    held = abtails.read_history(
        arms.assign(impressions=arms["impressions"] - shown, clicks=arms["clicks"] - clicks), **params
    )
    both = seen.merge(held.dropna(subset="effect"), on=["experiment", "variant"], suffixes=("", " held"))
    groups = {"wins": both[both["effect"] / both["se"] > 1.96], "launches": both[both["launched"]]}
    columns = "effect", "posterior_mean", "effect held"
    return {f"{name} {column}": rows[column].mean() for name, rows in groups.items() for column in columns}


def winners() -> Iterator[Check]:
    if not FILE.exists():
        yield Check("Upworthy", "skipped", f"{FILE.name} is not in ../shared/data")
        return
    found = repeat("Upworthy", halves, 10).mean()
    for name, case in {"wins": "Significant wins", "launches": "Each experiment's best win"}.items():
        claimed, likely, held = found.filter(like=name)
        measured = f"{likely / held:.3f} ({likely:.1f}% against {held:.1f}%, of a claim of {claimed:.1f}%)"
        target = ("0.95 to 1.05", bool(abs(likely / held - 1) <= 0.05)) if name == "wins" else ()
        yield Check(case, "likely effect, over the held-out one", measured, *target)
