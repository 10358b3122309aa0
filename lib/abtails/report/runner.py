"""One run: execute the chapters, render them, and publish the folder whole or not at all."""

import contextlib
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import UTC, datetime
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from abtails.data.read.files import input_files
from abtails.errors import InputError, ReportError
from abtails.parameters.load import validate
from abtails.parameters.model import Parameters
from abtails.report.document import assemble, users_names
from abtails.report.execute import Kernels, Stages, Started
from abtails.report.project import Project, new_manifest, software
from abtails.report.render import FORMATS, Quarto, render
from abtails.report.workspace import Workspace
from abtails.stored.changes import compare
from abtails.stored.run import Run, input_hashes, store_analysis, store_record

if TYPE_CHECKING:
    from abtails.analysis import Analysis

# A run with any other built-in chapter stores the model, and the tables that rest on it.
_WITHOUT_MODEL = {"summary", "audit", "tails", "triage", "papers"}
# A larger export leaves memory for only one copy of the history, so its chapters run in turn.
_MOST_BYTES_BESIDE = 20_000_000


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

    >>> folder = build_report({"simulate": {"experiments": 20}}, only=["audit"], formats=[])
    >>> (folder / "results.json").exists()
    True
    """
    checked, project = validate(params), Project.open(notebooks)
    chapters, formats = project.order(only or project.needs), list(dict.fromkeys(formats))
    if unknown := set(formats) - set(FORMATS):
        raise InputError(f"There is no format {min(unknown)!r}; choose from html, pdf and none.")
    if checked.previous:  # A damaged run should stop this one now, and not at its summary.
        compare(Run.open(checked.previous), checked, {}, software(project))
    quarto = Quarto.find() if formats else None
    manifest = new_manifest(checked, project, chapters, quarto.version if quarto else None)
    with _new_run(Path(out).expanduser(), manifest["hash"]) as (workspace, now):
        manifest = {"run": workspace.folder.stem, "created": f"{now:%Y-%m-%d %H:%M:%S} UTC"} | manifest
        stages = Stages(len(chapters) + len(formats), workspace.notice)
        with stages.bar:
            modelled = Project.open().needs.keys() - _WITHOUT_MODEL
            store = cache(partial(store_analysis, workspace.folder, fitted=not modelled.isdisjoint(chapters)))
            analysis = _run_chapters(stages, project, chapters, checked, workspace, store)
            steps = {}
            if quarto:
                document = assemble(workspace, project, checked, manifest, users_names(checked, analysis))
                steps = {each: partial(render, document, each, project, quarto, workspace) for each in formats}
            with stages.running(steps):
                if analysis:
                    store(analysis)
            stages.bar.set_description_str("done")
        if not input_hashes(checked).items() <= manifest.items():
            raise InputError("An input file changed while the report was being built. Build it again.")
        results = {name: (found := workspace.finding(name)) and found.results for name in project.needs}
        store_record(workspace.folder, checked, results, manifest)
    return workspace.folder.with_suffix("")


def _run_chapters(
    stages: Stages,
    project: Project,
    chapters: list[str],
    params: Parameters,
    workspace: Workspace,
    store: Callable[["Analysis"], None],
) -> "Analysis | None":
    """Execute the notebooks, and return their analysis if they study a history.

    The audit and one other chapter leave a core idle, so this process can `store` the analysis while they run.
    """
    files = input_files(params.data) if params.data and "audit" in chapters else []
    large = sum(file.stat().st_size for file in files) > _MOST_BYTES_BESIDE
    for name in project.needs.keys() - chapters:
        workspace.skip(name)
    with Kernels(project, params, workspace) as kernels:
        # A chapter starts early, and waits on these for any other whose finding it needs.
        locks = {name: kernels.enter_context(workspace.expect(name)) for name in chapters}

        def run(name: str, started: Started) -> None:
            kernels.execute(name, started)
            locks[name].close()

        with stages.running({name: partial(run, name) for name in chapters}, in_turn=large):
            if "audit" not in chapters:
                return None
            from abtails.analysis import Analysis

            analysis = Analysis(params, workspace.parts)
            if len(chapters) <= 2 and not large:
                with contextlib.suppress(InputError):  # A chapter meets the same mistake, and reports it.
                    store(analysis)
    return analysis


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
    workspace, failed = Workspace(folder), folder.with_suffix(".failed")
    try:
        yield workspace, now
        workspace.clear()
        folder.rename(folder.with_suffix(""))
    except (InputError, ReportError) as error:
        kept = f"\nThe notebooks that ran are in {failed / 'notebooks'}." * any(folder.glob("notebooks/*"))
        raise type(error)(f"{error}{kept}") from None
    except OSError as error:
        raise InputError(f"Cannot write the run in {str(parent)!r}: {error.strerror or error}.") from None
    finally:
        with contextlib.suppress(OSError):  # After a success, nothing is left to rename.
            workspace.clear()
            folder.rename(failed)
