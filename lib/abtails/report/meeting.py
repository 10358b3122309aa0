"""The weekly review: one notebook, executed and rendered as a chapter is."""

import shutil
import tempfile
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from itertools import count
from pathlib import Path

import nbformat
import pandas as pd
from pydantic import BaseModel

from abtails.errors import InputError
from abtails.report.document import Assets, Document, chapter_text
from abtails.report.execute import Kernels
from abtails.report.project import HOME, Project
from abtails.report.render import Quarto, render
from abtails.report.workspace import Workspace
from abtails.stored.run import Run

_NAME = "review"


class _Inputs(BaseModel):
    run: Path
    data: Path


def review(run: str | Path, data: str | Path | pd.DataFrame, *, out: str | Path = "reviews") -> Path:
    """Build one HTML page that explains each of `score`'s decisions, and return its path.

    Args:
        run: The run's folder.
        data: The new experiments, as `score` takes them.
        out: The folder for the page. No file in it is ever replaced.

    >>> new = pd.DataFrame({"experiment": ["banner"], "metric": "revenue_120d", "effect": -9.0, "se": 1.0})
    >>> "1 not to ship" in review(run, new).read_text("utf-8")
    True
    """
    if not isinstance(run, str | Path):
        raise InputError("A review needs the folder of a stored run, which `build_report` makes.")
    stored, project, now = Run.open(run), Project(HOME / "reports/weekly", {_NAME: []}), datetime.now(UTC)
    with tempfile.TemporaryDirectory(prefix="abtails-") as folder, ThreadPoolExecutor(1) as pool:
        workspace, quarto = Workspace(Path(folder)), pool.submit(Quarto.find)
        if isinstance(data, pd.DataFrame):
            frame, data = data, workspace.folder / "tests.csv"
            frame.to_csv(data, index=any(frame.index.names))
        inputs = _Inputs(run=stored.folder.resolve(), data=Path(data).expanduser().absolute())
        try:
            with Kernels(project, inputs, workspace) as kernels:
                kernels.execute(_NAME)
        except InputError as error:
            raise InputError(str(error).removeprefix(f"The chapter {_NAME!r} stopped: ")) from None

        assets = Assets()
        body = chapter_text(_NAME, nbformat.read(workspace.executed(_NAME), 4).cells, assets)  # type: ignore[no-untyped-call]
        simulated = ", which was built on simulated data" * bool(stored.manifest.get("simulated"))
        subtitle = f"{now.day} {now:%B %Y} · Judged by version {stored.manifest['run']} of the report{simulated}"
        render(Document("Experiment review", subtitle, body, assets), "html", project, quarto.result(), workspace)
        return _publish(workspace.folder / "report.html", Path(out).expanduser(), f"review-{now:%Y-%m-%d}")


def _publish(page: Path, folder: Path, name: str) -> Path:
    """Under the first of `name`, `name-2` and so on that is free."""
    for number in count(1):
        target = folder / f"{name}{f'-{number}' * (number > 1)}.html"
        try:
            folder.mkdir(parents=True, exist_ok=True)
            if not target.exists():
                target.touch(exist_ok=False)
                return Path(shutil.copyfile(page, target))
        except OSError as error:
            raise InputError(f"Cannot write the review in {str(folder)!r}: {error.strerror}.") from None
    raise AssertionError
