"""The table of the areas' records."""

from abtails.advice.impact.delivery import Impact
from abtails.advice.impact.teams import Teams
from abtails.tables.impact import true_effect
from abtails.text import DASH, Wording, percent, shorten


def records(teams: Teams, impact: Impact, words: Wording) -> list[dict[str, object]]:
    """Each area's experiments, wins and launches, and what those delivered."""
    rows: list[dict[str, object]] = []
    for team in teams.teams:
        total = impact.by_area.get(team.area)
        rows.append(
            {
                "Area": shorten(team.area, 30),
                "Experiments": team.experiments,
                "Win rate": percent(team.win_rate),
                "Launches": total.launches if total else 0,
                true_effect(impact): words.change(impact.shown(total).delivered) if total else DASH,
            }
        )
    return rows
