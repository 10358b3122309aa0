"""Executing a report's steps side by side, and its notebooks with papermill in kernels of this Python."""

import contextlib
import logging
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor, wait
from pathlib import Path
from typing import Any, Self

import papermill
import psutil
from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import AsyncKernelManager
from jupyter_core.utils import run_sync
from pydantic import BaseModel
from tqdm import tqdm

from abtails.errors import InputError, ReportError
from abtails.machine import ONE_BLAS_THREAD
from abtails.report.project import Project
from abtails.report.workspace import PROJECT_VARIABLE, WORK_VARIABLE, Workspace

Started = Callable[[int], None]
"""Told the id of each process that a step starts."""
Step = Callable[[Started], None]
# A chapter that waits for another holds its place, so three keep two cores busy.
_AT_ONCE = 3
_BAR = "{desc:<12}{percentage:3.0f}%|{bar:12}| {elapsed} gone, {remaining} left"


class Stages:
    """A run's steps, of which there are `total`, shown on one bar, or in a log as a line each.

    Anything that a step writes to the file `notice` is shown too, once.
    """

    def __init__(self, total: int, notice: Path) -> None:
        self._notice: Path | None = notice
        self._processes: list[psutil.Process] = []
        self.bar = tqdm(total=total, bar_format=_BAR, smoothing=0, mininterval=0, disable=None)
        self._total, self._done, self._start = total, 0, time.monotonic()

    @contextlib.contextmanager
    def running(self, steps: Mapping[str, Step], *, in_turn: bool = False) -> Iterator[None]:
        """Start the steps in order, in threads, and finish them after the block's own work. Ctrl-C is heard."""
        running: dict[Future[None], str] = {}
        with ThreadPoolExecutor(1 if in_turn else _AT_ONCE) as pool:
            try:
                running |= {pool.submit(step, self._started): name for name, step in steps.items()}
                self._show(running)
                yield
                while running:
                    self._show(running)
                    wait(running, 1.0, "FIRST_COMPLETED")
                    for future in [future for future in running if future.done()]:
                        future.result()
                        self._count(running.pop(future))
            finally:
                for future in running:
                    future.cancel()
                while not all(future.done() for future in running):
                    self._kill()
                    time.sleep(0.1)

    def _count(self, step: str) -> None:
        self._done += 1
        self.bar.update()
        if self.bar.disable:
            seconds = time.monotonic() - self._start
            print(f"[{self._done}/{self._total}] {step} done at {seconds:.0f} s", file=sys.stderr, flush=True)

    def _show(self, running: dict[Future[None], str]) -> None:
        self.bar.set_description_str(next(iter(running.values()), "storing"))
        if self._notice and self._notice.exists() and (text := self._notice.read_text("utf-8").strip()):
            self.bar.write(text, file=sys.stderr)
            self._notice = None

    def _started(self, pid: int) -> None:
        with contextlib.suppress(psutil.NoSuchProcess):
            self._processes.append(psutil.Process(pid))

    def _kill(self) -> None:
        """End the processes that the steps started, and theirs. psutil spares a stranger that has reused an id."""
        for started in list(self._processes):
            with contextlib.suppress(psutil.NoSuchProcess):
                for process in [started, *started.children(recursive=True)]:
                    with contextlib.suppress(psutil.NoSuchProcess):
                        process.kill()


_LOST_NAME = ("ImportError", "ModuleNotFoundError", "AttributeError", "TypeError", "KeyError")
_OUTDATED = (
    ". If an earlier abtails copied this notebook, it may call a function that has since been removed. Make a new copy "
    "with `abtails copy`, and move your own chapters and edits into it."
)


class Kernels(contextlib.ExitStack):
    """Runs a project's notebooks, from any number of threads, and ends its kernels on leaving a `with` block.

    Starting a kernel and importing the library take longer than most chapters do. So the package's own notebooks,
    which begin by clearing their variables, take over an idle kernel. A user's notebook always gets a new one.
    """

    def __init__(self, project: Project, params: BaseModel, workspace: Workspace) -> None:
        super().__init__()
        self._project, self._params, self._workspace = project, params, workspace
        self._idle: list[_Kernel] = []

    def __enter__(self) -> Self:
        self._sockets = self.enter_context(tempfile.TemporaryDirectory(prefix="abtails-"))
        return self

    def execute(self, chapter: str, started: Callable[[int], None] = lambda _: None) -> None:
        """Run a notebook, and save it even if it fails. `started` is told its kernel's process id."""
        target = self._workspace.executed(chapter)
        target.parent.mkdir(exist_ok=True)
        # papermill warns of every parameter that the notebook does not declare; the model has checked them.
        logging.getLogger("papermill").setLevel(logging.CRITICAL)
        try:
            with self._kernel(chapter) as kernel:
                started(kernel.provisioner.pid)  # type: ignore[union-attr]
                papermill.execute_notebook(
                    _literal(self._project.notebook(chapter)),
                    _literal(target),
                    parameters=self._params.model_dump(mode="json", exclude_unset=True),
                    kernel_name="python3",
                    language="python",
                    km=kernel,
                    progress_bar=False,
                    request_save_on_cell_execute=False,
                )
        except papermill.PapermillExecutionError as error:
            if error.ename == InputError.__name__:
                raise InputError(f"The chapter {chapter!r} stopped: {error.evalue}") from None
            outdated = not self._project.built_in and error.ename in _LOST_NAME
            problem = f"{error.ename}: {error.evalue}{_OUTDATED * outdated}"
            raise ReportError(f"The chapter {chapter!r} failed with {problem}") from None
        except RuntimeError:
            raise ReportError(f"The chapter {chapter!r} failed: its kernel died, perhaps for lack of memory.") from None

    @contextlib.contextmanager
    def _kernel(self, chapter: str) -> Iterator["_Kernel"]:
        try:
            kernel = self._idle.pop()
        except IndexError:
            kernel = self._start(chapter)
        try:
            yield kernel
        finally:
            kernel.disconnect()
        if self._project.built_in:
            self._idle.append(kernel)
        else:
            run_sync(kernel.shutdown_kernel)()

    def _start(self, chapter: str) -> "_Kernel":
        environment = os.environ | {
            WORK_VARIABLE: str(self._workspace.folder.resolve()),
            PROJECT_VARIABLE: str(self._project.folder),
            # The user's IPython start-up files would put their variables among the parameters.
            "IPYTHONDIR": str(self._workspace.scratch.resolve() / f"ipython-{chapter}"),
            **ONE_BLAS_THREAD,
        }
        kernel = _Kernel(
            kernel_name="python3",
            # With no folders to search, a `python3` kernel of the user's cannot shadow this environment's.
            kernel_spec_manager=KernelSpecManager(kernel_dirs=[]),
            # Kernels that start together can be handed the same TCP port, so each has socket files instead.
            transport="ipc",
            ip=f"{tempfile.mkdtemp(dir=self._sockets)}/k",
        )
        run_sync(kernel.start_kernel)(
            env=environment,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            extra_arguments=["--HistoryManager.enabled=False"],
        )
        self.callback(kernel.kill)
        return kernel


class _Kernel(AsyncKernelManager):
    """papermill leaves a kernel that it was lent running, and its connection open."""

    _connected: Any = None

    def client(self, **options: Any) -> Any:
        self._connected = super().client(**options)
        return self._connected

    def disconnect(self) -> None:
        if self._connected:
            self._connected.stop_channels()
            self._connected = None

    def kill(self) -> None:
        if self.has_kernel:
            run_sync(self.shutdown_kernel)(now=True)


def _literal(path: Path) -> str:
    """papermill reads braces in a path as a template."""
    return str(path.resolve()).replace("{", "{{").replace("}", "}}")
