"""The records of the areas, and of the groups that tags make."""

from abtails.advice.impact.delivery import Impact
from abtails.advice.impact.tags import Tag
from abtails.advice.impact.teams import Teams
from abtails.tables.impact import true_effect
from abtails.text import DASH, Wording, percent, quoted, shorten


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


def groups(tags: list[Tag]) -> list[dict[str, object]]:
    """Each group's experiments, wins and launches."""
    return [
        {
            "Tag": shorten(tag.name, 24),
            "Group": shorten(group.name, 24),
            "Experiments": group.experiments,
            "Win rate": percent(group.win_rate),
        }
        | ({"Launches": group.launches} if any(each.launches for each in tag.groups) else {})
        for tag in tags
        for group in tag.groups
    ]


def compared(tag: Tag, words: Wording) -> str:
    """A paragraph on whether one tag's groups differ."""
    name = quoted(tag.name)
    if tag.verdict == "confounded":
        return f"The groups of {name} cannot be compared, because they never share an area."
    if not tag.gap:
        return f"The groups of {name} cannot be compared. That takes two with results from five experiments each."
    ahead, behind = quoted(tag.gap.ahead), quoted(tag.gap.behind)
    clearest = " This is the clearest difference between two groups." * (len(tag.groups) > 2)
    said = [
        f"**The groups of {name} {'differ' if tag.verdict == 'differ' else 'do not clearly differ'}.**",
        f"On {words.goal_itself}, ideas tagged {ahead} lead those tagged {behind} by an average of "
        f"{words.units.phrase(tag.gap.size)}.{clearest}",
    ]
    if tag.on_primary:
        said.append(f"On a typical primary metric, the same difference is {words.units.phrase(tag.on_primary)}.")
    if tag.other_groups:
        said.append(f"This leaves out the {tag.other_groups:,} smallest groups.")
    return " ".join(said)
