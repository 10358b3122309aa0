"""From a document to one HTML file or one PDF, through Quarto."""

import html
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import yaml

from abtails.errors import InputError, ReportError
from abtails.report.document import Document
from abtails.report.execute import Started
from abtails.report.project import Project
from abtails.report.workspace import Workspace
from abtails.text.markdown import one_line
from abtails.text.show import FONT_FILES

_OLDEST = (1, 5)
_OUT_OF_MEMORY = "out of memory|Fatal (?:process )?OOM|cannot allocate memory|failed to reserve|memory allocation of"
_REMEDY = (
    "Install it with `micromamba install -c conda-forge quarto` or from https://quarto.org, or pass `--format none` "
    "for the numbers alone."
)


@dataclass(frozen=True)
class Quarto:
    """How to run Quarto, and its version."""

    command: tuple[str, ...]
    version: str

    @classmethod
    def find(cls) -> "Quarto":
        """The Quarto beside this Python, or else the one on the PATH."""
        program = shutil.which("quarto", path=os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()]))
        if program is None:
            raise InputError(f"Quarto was not found, and it renders the report. {_REMEDY}")
        command: tuple[str, ...] = (program,)
        prefix = Path(program).resolve().parents[1]
        # conda-forge's build finds its parts through variables that activating its environment would set.
        if scripts := sorted((prefix / "etc/conda/activate.d").glob("*.sh")):
            steps = [f"export CONDA_PREFIX={shlex.quote(str(prefix))}", *(f". {shlex.quote(str(s))}" for s in scripts)]
            command = ("bash", "-c", "; ".join([*steps, 'exec "$0" "$@"']), program)
        version = cls(command, "").run(["--version"], Path.cwd()).strip()
        if tuple(map(int, re.findall(r"\d+", version)[:2])) < _OLDEST:
            raise InputError(f"Quarto {version} is too old: the report needs 1.5 or later. {_REMEDY}")
        return cls(command, version)

    def run(self, arguments: Sequence[str], folder: Path, started: Callable[[int], None] = lambda _: None) -> str:
        """Quarto's output. `started` is told the id of its process."""
        # Under `quarto render`, these would point at the outer project.
        environment = {key: value for key, value in os.environ.items() if not key.startswith("QUARTO_PROJECT")}
        # A Quarto that is stopped leaves its temporary files.
        with (
            tempfile.TemporaryDirectory(prefix="abtails-", ignore_cleanup_errors=True) as temporary,
            subprocess.Popen(
                [*self.command, *arguments],
                cwd=folder,
                env=environment | {"TMPDIR": temporary},
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                text=True,
                errors="replace",
            ) as process,
        ):
            started(process.pid)
            output, errors = process.communicate()
        if process.returncode and re.search(_OUT_OF_MEMORY, errors, re.IGNORECASE):
            raise InputError(
                "Quarto ran out of memory or of address space. It reserves far more address space than it uses, so "
                "lift any limit on that (`ulimit -v unlimited`), or pass `--format none` for the numbers alone."
            )
        if process.returncode:
            # Its own stack trace would bury the cause.
            plain = re.sub(r"\x1b\[[\d;]*m", "", errors)
            cause = re.split("Stack trace:|=+ C stack trace", plain)[0].strip()
            raise ReportError(f"Quarto failed:\n{cause[-2000:]}")
        return output


FORMATS = {"html": "html", "pdf": "typst"}
# Quarto runs shortcodes in a title however it is escaped, so it never sees the real one.
_TITLES = {"html": "AbtailsTitleGoesHere", "pdf": '`#read("title.txt")`{=typst}'}
_PHONE = "(max-width: 600px)"


def render(
    document: Document,
    extension: str,
    project: Project,
    quarto: Quarto,
    workspace: Workspace,
    started: Started = lambda _: None,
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
