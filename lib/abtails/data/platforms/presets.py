"""What each preset's numbers need, beyond our names for its columns."""

from dataclasses import replace

from abtails.data.platforms import growthbook, statsig, tea_tasting
from abtails.data.read.rows import Rows
from abtails.parameters.data import DataParameters


def adapt(rows: Rows, settings: DataParameters) -> Rows:
    """`rows`, with the habits of the tool that wrote them undone."""
    if rows.stored:
        return rows
    match settings.preset:
        case "growthbook" if rows.shape == "arms":
            frame = growthbook.corrected(rows, growthbook.mark_download(rows.frame), settings)
        case "growthbook_api" if rows.shape == "arms":
            frame = growthbook.corrected(rows, rows.frame, settings)
        case "statsig_warehouse":
            frame = statsig.corrected(rows.frame)
        case "tea_tasting":
            frame = tea_tasting.corrected(rows, settings)
        case _:
            return rows
    return replace(rows, frame=frame)
