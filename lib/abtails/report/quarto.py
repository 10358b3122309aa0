"""Finding and running Quarto."""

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

from abtails.errors import InputError, ReportError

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
