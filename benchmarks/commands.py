"""How long a user waits for each command, from the start of its process, on a small history and a large one."""

import resource
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import yaml

from validation.checks import Check
from validation.worlds import studio

SIZES = (60, 3_000)
NEW_EXPERIMENTS = 10
WEEKLY_SECONDS, REVIEW_SECONDS = 1.0, 15.0
_ABTAILS = str(Path(sys.executable).with_name("abtails"))
_PARAMS = {"data": "history.csv", "goal": studio.GOAL, "lower_is_better": studio.GUARDRAILS}
_ANALYSE = f"import abtails; analysis = abtails.analyse(**{_PARAMS!r}); analysis.impact, analysis.release"


def _run(command: list[str], folder: Path) -> tuple[float, float]:
    """The seconds that it took on the clock, and of CPU."""
    before, start = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    seconds, after = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN)
    if done.returncode:
        raise RuntimeError(f"{' '.join(command)} failed:\n{done.stderr}")
    return seconds, after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def _timed(case: str, name: str, commands: list[list[str]], folder: Path, most: float | None = None) -> Check:
    """The median over `commands`, which do the same work."""
    seconds, cpu = map(statistics.median, zip(*(_run(command, folder) for command in commands), strict=True))
    measured = f"{seconds:.1f} s ({cpu:.1f} s of CPU)"
    return Check(case, name, measured, f"≤ {most:g} s", seconds <= most) if most else Check(case, name, measured)


def _commands(experiments: int, folder: Path) -> Iterator[Check]:
    arms, _ = studio.simulate(0, experiments + NEW_EXPERIMENTS)
    is_new = arms["experiment"].isin(arms["experiment"].unique()[-NEW_EXPERIMENTS:])
    arms[~is_new].to_csv(folder / "history.csv", index=False)
    arms[is_new].to_csv(folder / "new.csv", index=False)
    (folder / "params.yml").write_text(yaml.safe_dump(_PARAMS))
    case, analyse = f"The studio, {experiments:,} experiments", [sys.executable, "-c", _ANALYSE]

    # The first run after an install compiles the likelihoods, and the median leaves it out.
    yield _timed(case, "analyse, with its impact and release", [analyse] * 3, folder)
    yield _timed(case, "init", [[_ABTAILS, "init", "history.csv", f"--out={k}.yml"] for k in range(3)], folder)
    yield _timed(case, "report", [[_ABTAILS, "report", "params.yml"]] * 3, folder)
    run = str(max((folder / "runs").iterdir()))
    for name, arguments in {"score": ["new.csv"], "plan": [], "priors": []}.items():
        yield _timed(case, name, [[_ABTAILS, name, run, *arguments]] * 3, folder, WEEKLY_SECONDS)
    yield _timed(case, "review", [[_ABTAILS, "review", run, "new.csv"]] * 3, folder, REVIEW_SECONDS)


def waits() -> Iterator[Check]:
    for experiments in SIZES:
        with tempfile.TemporaryDirectory() as name:
            yield from _commands(experiments, Path(name))
