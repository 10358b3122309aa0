"""Whole reports: against the cost of the machinery alone, and as the history grows."""

import contextlib
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import nbformat
import numpy as np
import psutil

from abtails.parameters.simulated import Simulation
from abtails.report.project import Project
from abtails.report.render import FORMATS, Quarto, merge, render
from abtails.simulate.history import simulate_history
from validation.checks import Check


@dataclass(frozen=True)
class Timed:
    folder: Path
    seconds: float
    gigabytes: float  # the most that the command and all its kernels held at once


def _report(folder: Path, *arguments: str) -> Timed:
    command, start, peak = [Path(sys.executable).with_name("abtails"), "report", *arguments], time.perf_counter(), 0
    process = psutil.Popen(command, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True)
    while process.poll() is None:
        with contextlib.suppress(psutil.Error):
            peak = max(peak, sum(each.memory_info().rss for each in [process, *process.children(recursive=True)]))
        time.sleep(0.2)
    if process.returncode:
        raise RuntimeError(f"abtails report {' '.join(arguments)} failed.")
    return Timed(folder / process.stdout.read().strip(), time.perf_counter() - start, peak / 1e9)


def _empty_project(project: Project, folder: Path, code: str) -> None:
    """As many notebooks, which only import the library and so never wait for one another."""
    project.copy_to(folder)
    for chapter in project.needs:
        notebook = nbformat.read(project.notebook(chapter), as_version=4)
        notebook.cells = [nbformat.v4.new_code_cell(code)]
        nbformat.write(notebook, folder / f"{chapter}.ipynb")


def example() -> Iterator[Check]:
    project, quarto = Project.open(), Quarto.find()
    # The package loads its parts on first use, so only the first of these imports what a chapter must.
    imports = {"whole": "from abtails import Chapter, show", "bare": "import abtails"}
    seconds: dict[str, list[float]] = {name: [] for name in ("report", *imports)}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for kind, code in imports.items():
            _empty_project(project, folder / kind, code)
        _report(folder)  # The first run after an install compiles the likelihoods.
        for _ in range(3):
            run = _report(folder)
            notebooks = [run.folder / f"notebooks/{chapter}.ipynb" for chapter in project.needs]
            start = time.perf_counter()
            document = merge(notebooks, title="Floor", subtitle="", appendix="")
            render(document, list(FORMATS), project, quarto, run.folder)
            rendering = time.perf_counter() - start
            seconds["report"].append(run.seconds)
            for kind in imports:
                seconds[kind].append(rendering + _report(folder, "--notebooks", kind, "--format", "none").seconds)
    report, whole, bare = map(statistics.median, seconds.values())
    case, measured = "The example, median of 3", f"{report / whole:.1f} ({report:.0f} s against {whole:.0f} s)"
    yield Check(case, "times its floor", measured, "≤ 2.5", report <= 2.5 * whole)
    yield Check(case, "times a floor that loads nothing", f"{report / bare:.1f} (against {bare:.0f} s)")


def scaling() -> Iterator[Check]:
    ladders = {
        "Whole report": ((1_000, 10_000, 100_000), ["--set", "proxy=conversion"]),
        "Reading, audit and tails": ((100_000, 1_000_000), ["--only", "tails", "--format", "none"]),
    }
    for work, (sizes, arguments) in ladders.items():
        before = None
        for rows in sizes:
            with tempfile.TemporaryDirectory() as name:
                recipe = Simulation(experiments=rows // 2, missing_goal=0, offline_scores=0).build()
                history = simulate_history(recipe, np.random.default_rng(0)).drop(columns=["true_effect", "fluke"])
                history.to_csv(Path(name, "history.csv"), index=False)
                run = _report(Path(name), "history.csv", "--set", "goal=revenue", *arguments)
                megabytes = [path.stat().st_size / 1e6 for path in sorted(run.folder.glob("report.*"))]
            growth = run.seconds / (before or run.seconds)
            measured = f"{run.seconds:.0f} s" + f" (× {growth:.1f})" * bool(before) + f", {run.gigabytes:.1f} GB"
            measured += "".join(f", {size:.1f} MB" for size in megabytes)
            met = growth <= 12 and run.gigabytes < 3 and max(megabytes, default=0) < 15
            figure = "time, memory" + ", HTML, PDF" * bool(megabytes)
            yield Check(f"{work}, {rows:,} rows", figure, measured, "× 12, 3 GB, 15 MB", met)
            before = run.seconds
