"""From executed notebooks to one HTML file and one PDF, through Quarto."""

import base64
import os
import shlex
import shutil
import subprocess
import sys
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import nbformat
import yaml

from abtails.errors import InputError, ReportError
from abtails.report.project import Project
from abtails.text.markdown import escape

FORMATS = {"html": "html", "pdf": "typst"}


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
            raise InputError(
                "Quarto was not found, and it renders the report. Install it with `micromamba install -c "
                "conda-forge quarto` or from https://quarto.org, or pass `--format none` for the numbers alone."
            )
        command: tuple[str, ...] = (program,)
        prefix = Path(program).resolve().parents[1]
        # conda-forge's build finds its parts through variables that activating its environment would set.
        if scripts := sorted((prefix / "etc/conda/activate.d").glob("*.sh")):
            steps = [f"export CONDA_PREFIX={shlex.quote(str(prefix))}", *(f". {shlex.quote(str(s))}" for s in scripts)]
            command = ("bash", "-c", "; ".join([*steps, 'exec "$0" "$@"']), program)
        return cls(command, cls(command, "").run(["--version"], Path.cwd()).strip())

    def run(self, arguments: Sequence[str], folder: Path) -> str:
        # Under `quarto render`, these would point at the outer project.
        environment = {key: value for key, value in os.environ.items() if not key.startswith("QUARTO_PROJECT")}
        done = subprocess.run(
            [*self.command, *arguments], cwd=folder, env=environment, capture_output=True, text=True, errors="replace"
        )
        if done.returncode:
            raise ReportError(f"Quarto failed:\n{done.stderr[-2000:]}")
        return done.stdout


@dataclass(frozen=True)
class Document:
    """A report as Markdown, with its images by file name."""

    title: str
    subtitle: str
    body: str
    images: dict[str, bytes]


def merge(notebooks: Sequence[Path], *, title: str, subtitle: str, appendix: str) -> Document:
    """The notebooks' prose and displayed outputs, in order. Code and printed text are left out."""
    images: dict[str, bytes] = {}
    chapters = ["\n\n".join(_blocks(path, images)) for path in notebooks]
    return Document(escape(title), escape(subtitle), "\n\n".join([*chapters, appendix]), images)


def render(document: Document, formats: Sequence[str], project: Project, quarto: Quarto, scratch: Path) -> list[Path]:
    """Render each format at the same time, in a folder of its own, and return the files."""

    def one(extension: str) -> Path:
        folder = scratch / extension
        folder.mkdir()
        for path in project.files:
            if path.suffix != ".ipynb":
                shutil.copyfile(path, folder / path.name)
        for name, image in document.images.items():
            (folder / name).write_bytes(image)
        (folder / "_quarto.yml").write_text(yaml.safe_dump(project.quarto_settings), "utf-8")
        head = {"title": str(document.title), "subtitle": str(document.subtitle)}
        text = f"---\n{yaml.safe_dump(head, allow_unicode=True, width=10_000)}---\n\n{document.body}\n"
        (folder / "report.qmd").write_text(text, "utf-8")
        quarto.run(["render", "report.qmd", "--to", FORMATS[extension], "--no-execute"], folder)
        return folder / f"report.{extension}"

    with ThreadPoolExecutor() as pool:
        return list(pool.map(one, formats))


def _blocks(path: Path, images: dict[str, bytes]) -> Iterator[str]:
    for cell in nbformat.read(path, as_version=4).cells:  # type: ignore[no-untyped-call]
        if cell.cell_type == "markdown":
            yield cell.source
        for output in cell.get("outputs", []):
            if output.output_type == "error":  # The chapter stopped here.
                return
            yield _output(output, images)


def _output(output: Any, images: dict[str, bytes]) -> str:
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
