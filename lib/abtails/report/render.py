"""From a document to one HTML file or one PDF, through Quarto."""

import html
import re
import shutil

import yaml

from abtails.report.document import Document
from abtails.report.project import Project
from abtails.report.quarto import Quarto
from abtails.report.stages import Started
from abtails.report.workspace import Workspace
from abtails.text.markdown import one_line
from abtails.text.typeface import FONT_FILES

FORMATS = {"html": "html", "pdf": "typst"}
# Quarto runs shortcodes in a title however it is escaped, so it never sees the real one.
_TITLES = {"html": "AbtailsTitleGoesHere", "pdf": '`#read("title.txt")`{=typst}'}
_PHONE = "(max-width: 600px)"


def render(
    document: Document, extension: str, project: Project, quarto: Quarto, workspace: Workspace, started: Started
) -> None:
    """Write `report.html` or `report.pdf` in the run's folder."""
    folder = workspace.scratch / extension
    folder.mkdir()
    for path in (*FONT_FILES, *project.files):
        if path.suffix != ".ipynb":
            shutil.copyfile(path, folder / path.name)
    for name, image in document.assets.images.items():
        (folder / name).write_bytes(image)
    head = yaml.safe_dump({"title": _TITLES[extension], "subtitle": document.subtitle}, allow_unicode=True)
    (folder / "title.txt").write_text(one_line(document.title), "utf-8")
    (folder / "_quarto.yml").write_text(yaml.safe_dump(project.quarto_settings), "utf-8")
    (folder / "report.qmd").write_text(f"---\n{head}---\n\n{document.body}\n", "utf-8")
    quarto.run(["render", "report.qmd", "--to", FORMATS[extension], "--no-execute"], folder, started)
    report = folder / f"report.{extension}"
    if extension == "html":
        report.write_text(_finished(report.read_text("utf-8"), document), "utf-8")
    report.rename(workspace.folder / report.name)


def _finished(page: str, document: Document) -> str:
    """The page with its title, what a phone needs, and the HTML that was kept from Quarto."""

    def picture(image: re.Match[str]) -> str:
        narrow = document.assets.narrow.get(image[1])
        source = f'<source media="{_PHONE}" srcset="data:image/png;base64,{narrow}">'
        return f"<picture>{source}{image[0]}</picture>" if narrow else image[0]

    page = re.sub(r'<img [^>]*?class="[^"]*(abtails-figure-\d+)[^>]*>', picture, page)
    # Only a very long word may be broken to fit a table on the screen.
    page = re.sub(r"<(t[dh])(?=(?: style=[^>]*)?>[^<]*?[^\s<]{15})", r'<\1 class="long-word"', page)
    page = re.sub(r"(\([^()<>]* to [^()<>]*\))</td>", r'<span class="interval">\1</span></td>', page)
    page = page.replace(_TITLES["html"], html.escape(one_line(document.title)))
    # Quarto hides its contents on a narrow screen. This copy opens with no script, as a mail preview needs.
    if contents := re.search(r'<nav id="TOC".*?(<ul.*</ul>)', page.partition("</nav>")[0], re.DOTALL):
        links = re.sub(r' (id|class|data-[\w-]+)="[^"]*"', "", contents[1])
        links = f'<nav onclick="this.parentNode.open = false">{links}</nav>'
        menu = f'<details class="contents d-md-none"><summary>Contents</summary>{links}</details>'
        page = page.replace('<div id="quarto-content"', f'{menu}<div id="quarto-content"', 1)
    for place, fragment in document.assets.fragments.items():
        page = page.replace(place, fragment, 1)
    return page
