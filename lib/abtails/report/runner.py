"""One run: execute the chapters, render them, and publish the folder whole or not at all."""

import contextlib
import time
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Any

from abtails.errors import InputError, ReportError
from abtails.parameters.load import validate
from abtails.parameters.model import Parameters
from abtails.report import provenance
from abtails.report.execute import execute, executed_path
from abtails.report.project import Project
from abtails.report.render import FORMATS, Quarto, merge, render
from abtails.report.stages import Steps, run_stages
from abtails.report.stored import Run, store
from abtails.report.workspace import Workspace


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
        last: Steps = {"storing": partial(store, workspace, list(project.needs), checked, manifest)}
        if quarto:
            last["rendering"] = partial(_render, workspace, project, checked, manifest, quarto, formats)
        # A chapter starts early, and waits for what it needs.
        run_stages([{name: partial(execute, project, name, checked, workspace) for name in chapters}, last], workspace)
        if not provenance.input_hashes(checked).items() <= manifest.items():
            raise InputError("An input file changed while the report was being built. Build it again.")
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
