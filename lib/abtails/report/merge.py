"""From an executed notebook to the Markdown that its reader sees."""

import base64
from collections.abc import Iterator
from itertools import takewhile
from typing import Any

from abtails.text.markdown import escape

Images = dict[str, bytes]


def chapter_text(cells: list[Any], images: Images) -> str:
    """The cells' prose and displayed outputs, in order. Code and printed text are left out.

    A Markdown cell tagged `if-next` is left out too, if the code cell after it shows nothing. Figures are added
    to `images`, by file name.
    """
    return "\n\n".join(_blocks(cells, images))


def _blocks(cells: list[Any], images: Images) -> Iterator[str]:
    waiting: list[Any] = []
    for cell in cells:
        if cell.cell_type == "markdown":
            waiting.append(cell)
        elif cell.cell_type == "code":
            outputs = list(takewhile(lambda output: output.output_type != "error", cell.outputs))
            shown = [text for output in outputs if (text := _output(output, images))]
            yield from (prose.source for prose in waiting if shown or "if-next" not in prose.metadata.get("tags", []))
            yield from shown
            if len(outputs) < len(cell.outputs):  # The chapter stopped here.
                return
            waiting = []
    yield from (prose.source for prose in waiting)


def _output(output: Any, images: Images) -> str:
    data = output.get("data", {})
    if "image/png" in data:
        name = f"figure-{len(images) + 1}.png"
        images[name] = base64.b64decode(data["image/png"])
        if about := output.metadata.get("abtails"):
            return f'![{about.caption}]({name}){{#fig-{about.label} fig-alt="{about.alt}" width=100%}}'
        return f"![]({name})"
    if "text/markdown" in data:
        return str(data["text/markdown"])
    return "  \n".join(escape(line) for line in data.get("text/plain", "").splitlines())
