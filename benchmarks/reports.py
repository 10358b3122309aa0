"""Whole reports: against the cost of the machinery alone, and as the history grows."""

import contextlib
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import nbformat
import numpy as np
import pandas as pd
import psutil

from abtails.parameters.simulation import Simulation
from abtails.report.document import assemble
from abtails.report.project import Project
from abtails.report.render import FORMATS, Quarto, render
from abtails.report.workspace import Workspace
from abtails.simulators.history import HIDDEN, simulate_history
from abtails.stored.run import Run
from validation.checks import Check
from validation.worlds import company, studio


@dataclass(frozen=True)
class Timed:
    folder: Path
    seconds: float
    gigabytes: float  # the most that the command and all its kernels held at once


def timed_report(folder: Path, *arguments: str, **environment: str) -> Timed:
    command, start, peak = [Path(sys.executable).with_name("abtails"), "report", *arguments], time.perf_counter(), 0
    process = psutil.Popen(
        command, cwd=folder, env=os.environ | environment, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True
    )
    while process.poll() is None:
        with contextlib.suppress(psutil.Error):
            peak = max(peak, sum(each.memory_info().rss for each in [process, *process.children(recursive=True)]))
        time.sleep(0.2)
    if process.returncode:
        raise RuntimeError(f"abtails report {' '.join(arguments)} failed.")
    return Timed(folder / process.stdout.read().strip(), time.perf_counter() - start, peak / 1e9)


def first_report() -> Iterator[Check]:
    """The example with nothing compiled yet, as after an install, and then once more."""
    with tempfile.TemporaryDirectory() as name:
        first, second = (timed_report(Path(name), NUMBA_CACHE_DIR=str(Path(name, "compiled"))) for _ in range(2))
    yield Check.ratio(
        "The example", "first report's seconds, over the second's", first.seconds, second.seconds, high=1.6
    )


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
        timed_report(folder)  # The first run after an install compiles the likelihoods.
        for _ in range(3):
            run = timed_report(folder)
            stored, workspace, start = Run.open(run.folder), Workspace(run.folder), time.perf_counter()
            document = assemble(workspace, project, stored.params, stored.manifest, set())
            with ThreadPoolExecutor() as pool:
                for job in [
                    pool.submit(render, document, each, project, quarto, workspace, lambda _: None) for each in FORMATS
                ]:
                    job.result()
            rendering = time.perf_counter() - start
            seconds["report"].append(run.seconds)
            for kind in imports:
                seconds[kind].append(rendering + timed_report(folder, "--notebooks", kind, "--format", "none").seconds)
    report, whole, bare = map(statistics.median, seconds.values())
    case, measured = "The example, median of 3", f"{report / whole:.1f} ({report:.0f} s against {whole:.0f} s)"
    yield Check(case, "times its floor", measured, "≤ 2", report <= 2 * whole)
    yield Check(case, "times a floor that loads nothing", f"{report / bare:.1f} (against {bare:.0f} s)")


def _pairs(rows: int) -> pd.DataFrame:
    recipe = Simulation(experiments=rows // 2, missing_goal=0, offline_scores=0)
    return simulate_history(recipe, np.random.default_rng(0))[0].drop(columns=HIDDEN)


def _shop(experiments: int) -> pd.DataFrame:
    return company.simulate(company.SHOP, 0, experiments)[0]


def _studio(experiments: int) -> pd.DataFrame:
    return studio.simulate(0, experiments)[0]


def _many_metrics(count: int) -> pd.DataFrame:
    """300 experiments whose true effects share five factors, and whose noise shares two."""
    rng = np.random.default_rng(0)
    true = rng.standard_t(3, (300, 5)) @ rng.normal(0, 0.3, (5, count))
    noise = rng.standard_normal((300, 2)) @ np.full((2, count), 0.5) + 0.5**0.5 * rng.standard_normal((300, count))
    se = rng.lognormal(0, 0.5, 300)
    return pd.concat(
        pd.DataFrame({"experiment": range(300), "metric": f"m{j}", "effect": true[:, j] + se * noise[:, j], "se": se})
        for j in range(count)
    )


def scaling() -> Iterator[Check]:
    pair = ["--set", "goal=revenue", "--set", "proxy=conversion"]
    ladders = {
        "Whole report on the shop, {:,} experiments": (_shop, (360, 3_600), ["--set", "goal=ltv_90d"]),
        "Whole report on the studio, {:,} experiments": (_studio, (300, 3_000), ["--set", f"goal={studio.GOAL}"]),
        "Whole report, {:,} metrics": (_many_metrics, (200,), ["--set", "goal=m0"]),
        "Whole report on two metrics, {:,} rows": (_pairs, (10_000, 100_000), pair),
        "Audit, model and total, {:,} rows": (_pairs, (100_000, 1_000_000), [*pair, "--only=impact", "--format=none"]),
    }
    for work, (history, sizes, arguments) in ladders.items():
        before = None
        for size in sizes:
            with tempfile.TemporaryDirectory() as name:
                history(size).to_csv(Path(name, "history.csv"), index=False)
                run = timed_report(Path(name), "history.csv", *arguments)
                megabytes = [path.stat().st_size / 1e6 for path in sorted(run.folder.glob("report.*"))]
            growth = run.seconds / (before or run.seconds)
            measured = f"{run.seconds:.0f} s" + f" (× {growth:.1f})" * bool(before) + f", {run.gigabytes:.1f} GB"
            measured += "".join(f", {each:.1f} MB" for each in megabytes)
            met = growth <= 12 and run.gigabytes < 3 and max(megabytes, default=0) < 15
            figure = "time, memory" + ", HTML, PDF" * bool(megabytes)
            yield Check(work.format(size), figure, measured, "× 12, 3 GB, 15 MB", met)
            before = run.seconds


def _daily(experiments: int, days: int = 28, metrics: int = 10) -> pd.DataFrame:
    """Two arms' cumulative means on each day. Effects share three factors, and half of them start with a burst."""
    rng, day = np.random.default_rng(0), np.arange(1, days + 1)
    lasting = rng.standard_t(3, (experiments, 3)) @ rng.normal(0, 0.4, (3, metrics))
    burst = rng.exponential(1.5, (experiments, 1)) * rng.integers(2, size=(experiments, 1))
    lift = np.stack([0 * lasting, lasting], axis=1)[..., None] + [[[0]], [[1]]] * burst[..., None, None] * 0.9**day
    users = np.round(rng.lognormal(np.log(5000), 0.5, (experiments, 1, 1, 1)))
    mean = (1 + lift / 100 + rng.normal(0, 2 / np.sqrt(users), lift.shape)).cumsum(axis=-1) / day
    levels = {"experiment": range(experiments), "variant": ["control", "b"], "metric": range(metrics), "days": day}
    rows = pd.MultiIndex.from_product(levels.values(), names=levels).to_frame(index=False)
    return rows.assign(snapshot=rows["days"], n=(users * day + 0 * mean).ravel(), mean=mean.ravel(), sd=2.0)


def snapshots() -> Iterator[Check]:
    every, runs = _daily(1000), []
    for rows in every[every["days"] == every["days"].max()], every:
        with tempfile.TemporaryDirectory() as name:
            rows.to_csv(Path(name, "history.csv"), index=False)
            runs.append(timed_report(Path(name), "history.csv", "--set", "goal=0"))
    (last, daily), work = runs, "Daily snapshots of 1,000 experiments on ten metrics"
    yield Check.ratio(work, "time, over that of their last alone", daily.seconds, last.seconds, high=2)
    yield Check(work, "memory", f"{daily.gigabytes:.1f} GB", "3 GB", daily.gigabytes < 3)
