"""One run: execute the chapters, render them, and publish the folder whole or not at all."""

import contextlib
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Any

import psutil
from tqdm import tqdm

from abtails.errors import InputError, ReportError
from abtails.parameters.load import validate
from abtails.parameters.model import Parameters
from abtails.report import provenance
from abtails.report.execute import execute, executed_path
from abtails.report.project import Project
from abtails.report.render import FORMATS, Quarto, merge, render
from abtails.report.stored import Run, store
from abtails.report.workspace import Workspace

_BAR = "{desc:<22}{percentage:3.0f}%|{bar:24}| {n_fmt}/{total_fmt}, {elapsed} gone, {remaining} left"


def build_report(
    params: Mapping[str, Any],
    *,
    only: Sequence[str] = (),
    formats: Sequence[str] = tuple(FORMATS),
    out: str | Path = "runs",
    notebooks: str | Path | None = None,
) -> Path:
    """Build a report, showing progress on standard error, and return the run's folder.

    Args:
        params: The parameters, as a parameter file would hold them.
        only: Run just these chapters, and those that they need.
        formats: Any of `html` and `pdf`.
        out: The parent of the run's folder.
        notebooks: A folder made by `abtails copy`, to use in place of the package's own chapters.
    """
    checked, project = validate(params), Project.open(notebooks)
    chapters = project.order(only or project.needs)
    if unknown := set(formats) - set(FORMATS):
        raise InputError(f"There is no format {min(unknown)!r}; choose from html, pdf and none.")
    if checked.previous:
        Run.open(checked.previous)
    quarto = Quarto.find() if formats else None
    manifest = provenance.describe(checked, project, chapters, quarto.version if quarto else None)
    with _new_run(Path(out).expanduser(), manifest["hash"]) as (workspace, now):
        manifest = {"run": workspace.folder.stem, "created": f"{now:%Y-%m-%d %H:%M:%S} UTC"} | manifest
        steps = {chapter: partial(execute, project, chapter, checked, workspace) for chapter in chapters}
        if quarto:
            steps["rendering"] = partial(_render, workspace, project, checked, manifest, quarto, formats)
        _run_steps(steps, workspace)
        if not provenance.input_hashes(checked).items() <= manifest.items():
            raise InputError("An input file changed while the report was being built. Build it again.")
        store(workspace, list(project.needs), checked, manifest)
    return workspace.folder.with_suffix("")


@contextlib.contextmanager
def _new_run(parent: Path, digest: str) -> Iterator[tuple[Workspace, datetime]]:
    """A folder `NAME.running`, which becomes `NAME` on success and `NAME.failed` otherwise."""
    while True:
        now = datetime.now(UTC)
        folder = parent / f"{now:%Y%m%dT%H%M%SZ}-{digest[:10]}.running"
        try:
            parent.mkdir(parents=True, exist_ok=True)
            with contextlib.suppress(FileExistsError):  # An identical run began in the same second.
                folder.mkdir()
                if not any(folder.with_suffix(suffix).exists() for suffix in ("", ".failed")):
                    break
                folder.rmdir()
        except OSError as error:
            raise InputError(f"Cannot make a run's folder in {str(parent)!r}: {error.strerror}.") from None
        time.sleep(0.3)
    workspace, outcome = Workspace(folder), folder.with_suffix(".failed")
    try:
        yield workspace, now
        outcome = folder.with_suffix("")
    except (InputError, ReportError) as error:
        raise type(error)(f"{error}\nThe notebooks that ran are in {outcome / 'notebooks'}.") from None
    finally:
        workspace.clear()
        folder.rename(outcome)


def _render(
    workspace: Workspace,
    project: Project,
    params: Parameters,
    manifest: dict[str, Any],
    quarto: Quarto,
    formats: Sequence[str],
) -> None:
    document = merge(
        [executed_path(workspace, chapter) for chapter in project.needs if chapter in manifest["chapters"]],
        title=params.title,
        subtitle=("Simulated data · " if manifest["simulated"] else "") + f"Version {manifest['run']}",
        appendix=provenance.provenance_page(manifest, params),
    )
    for path in render(document, list(dict.fromkeys(formats)), project, quarto, workspace.scratch):
        path.rename(workspace.folder / path.name)


def _run_steps(steps: Mapping[str, Callable[[], None]], workspace: Workspace) -> None:
    """Run each step in a thread, so that this one is free to draw progress and to hear Ctrl-C."""
    others = set(psutil.Process().children(recursive=True))
    with ThreadPoolExecutor(1) as pool, tqdm(total=len(steps), bar_format=_BAR, smoothing=0) as bar:
        for name, step in steps.items():
            bar.set_description_str(name)
            running = pool.submit(step)
            try:
                _follow(running, workspace)
            finally:
                while not running.done():
                    for process in set(psutil.Process().children(recursive=True)) - others:
                        with contextlib.suppress(psutil.NoSuchProcess):
                            process.kill()
                    wait([running], 0.1)
            running.result()
            bar.update()


def _follow(running: Future[None], workspace: Workspace) -> None:
    """Show a second bar for whatever long work a chapter reports, until it has finished."""
    while wait([running], 0.1).not_done:
        label, done, total = workspace.progress()
        if done < total:
            with tqdm(desc=f"  {label}", total=total, initial=done, bar_format=_BAR, leave=False, mininterval=0.5) as bar:
                while wait([running], 0.1).not_done and (now := workspace.progress())[0] == label and bar.n < total:
                    bar.update(now[1] - bar.n)
