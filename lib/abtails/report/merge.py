"""From an executed notebook to the Markdown that its reader sees."""

import base64
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import takewhile
from typing import Any

from abtails.text.markdown import escape


@dataclass(frozen=True)
class Assets:
    """What the Markdown refers to.

    Attributes:
        images: The figures, by file name.
        narrow: A phone's version of a figure, in base 64, by the class that its image has.
        fragments: HTML that Quarto must not touch, by the comment that holds its place.
    """

    images: dict[str, bytes] = field(default_factory=dict)
    narrow: dict[str, str] = field(default_factory=dict)
    fragments: dict[str, str] = field(default_factory=dict)


def chapter_text(cells: list[Any], assets: Assets) -> str:
    """The cells' prose and displayed outputs, in order, adding to `assets`. Code and printed text are left out.

    A Markdown cell tagged `if-next` is left out too, if the code cell after it shows nothing.
    """
    return "\n\n".join(_blocks(cells, assets))


def _blocks(cells: list[Any], assets: Assets) -> Iterator[str]:
    waiting: list[Any] = []
    for cell in cells:
        if cell.cell_type == "markdown":
            waiting.append(cell)
        elif cell.cell_type == "code":
            outputs = list(takewhile(lambda output: output.output_type != "error", cell.outputs))
            shown = [text for output in outputs if (text := _output(output, assets))]
            yield from (prose.source for prose in waiting if shown or "if-next" not in prose.metadata.get("tags", []))
            yield from shown
            if len(outputs) < len(cell.outputs):  # The chapter stopped here.
                return
            waiting = []
    yield from (prose.source for prose in waiting)


def _output(output: Any, assets: Assets) -> str:
    data, about = output.get("data", {}), output.get("metadata", {}).get("abtails")
    if "image/png" in data:
        name = f"figure-{len(assets.images) + 1}"
        assets.images[f"{name}.png"] = base64.b64decode(data["image/png"])
        if not about:
            return f"![]({name}.png)"
        if about.get("narrow"):
            assets.narrow[f"abtails-{name}"] = about["narrow"]
        return f'![{about.caption}]({name}.png){{#fig-{about.label} .abtails-{name} fig-alt="{about.alt}" width=100%}}'
    if about and "text/html" in data:
        place = f"<!--abtails-fragment-{len(assets.fragments) + 1}-->"
        assets.fragments[place] = data["text/html"]
        return (
            f'::: {{.content-visible when-format="html"}}\n{about.about}\n\n```{{=html}}\n{place}\n```\n:::\n\n'
            f'::: {{.content-hidden when-format="html"}}\n{data["text/markdown"]}\n:::'
        )
    if "text/markdown" in data:
        return str(data["text/markdown"])
    return "  \n".join(escape(line) for line in data.get("text/plain", "").splitlines())
