"""Signs that a file holds only what launched, whatever any one metric's results look like."""

import pandas as pd

from abtails.audit.validity import KEY

# The fewest experiments that show it: when they are marked as shipped, in one team, and in all teams that always win.
_MARKED, _IN_A_TEAM, _IN_ALL = 10, 5, 15


def find_launch_log(rows: pd.DataFrame) -> str | None:
    """What shows that these rows are a log of launches, as a sentence. Tests that are still running do not count."""
    finished = rows[~rows["running"]]
    shipped = (finished["shipped"] == 1).groupby(finished["experiment"]).any()
    total = len(shipped)
    # No team ships nearly all that it tests.
    if total >= _MARKED and shipped.mean() >= 0.95:
        return f"Of the {total:,} experiments, {shipped.sum():,} shipped."
    winners = _in_teams_that_always_win(finished[[*KEY, "area", "metric", "effect", "se"]])
    if winners >= max(_IN_ALL, total / 4):
        return f"Of the {total:,} experiments, {winners:,} are from teams whose every test won on one metric."
    return None


def _in_teams_that_always_win(rows: pd.DataFrame) -> int:
    """Where each team ships on a metric of its own, no metric looks chosen over the whole history."""
    z = rows["effect"] / rows["se"]
    best = z.groupby([rows["area"], rows["metric"], rows["experiment"]]).max()
    teams = best.groupby(["area", "metric"])
    wins = best[(teams.transform("min") > 1.645) & (teams.transform("size") >= _IN_A_TEAM)]
    # One metric that always wins is judged by its own results, so it takes two.
    if wins.index.get_level_values("metric").nunique() < 2:
        return 0
    # Metrics that every idea lifts by far, such as the use of a new feature, have few results near the bar.
    if (wins < 3).mean() < 0.1:
        return 0
    return int(wins.index.get_level_values("experiment").nunique())
