"""Running a report's steps side by side, with a progress bar, and stopping them all if one must stop."""

import contextlib
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor, wait

import psutil
from tqdm import tqdm

from abtails.report.workspace import Workspace

Started = Callable[[int], None]
"""Told the id of each process that a step starts."""
Step = Callable[[Started], None]
# A chapter that waits for another holds its place, so three keep two cores busy.
_AT_ONCE = 3
_BAR = "{desc:<12}{percentage:3.0f}%|{bar:12}| {elapsed} gone, {remaining} left{postfix}"


class Stages:
    """A run's steps, of which there are `total`, shown on one bar."""

    def __init__(self, workspace: Workspace, total: int) -> None:
        self._work = _LongWork(workspace)
        self._processes: list[psutil.Process] = []
        self.bar = tqdm(total=total, bar_format=_BAR, smoothing=0, mininterval=0)

    @contextlib.contextmanager
    def running(self, steps: Mapping[str, Step]) -> Iterator[None]:
        """Start the steps in order, in threads, and finish them after the block's own work. Ctrl-C is heard."""
        running: dict[Future[None], str] = {}
        with ThreadPoolExecutor(_AT_ONCE) as pool:
            try:
                running |= {pool.submit(step, self._started): name for name, step in steps.items()}
                self._show(running)
                yield
                while running:
                    self._show(running)
                    wait(running, 1.0, "FIRST_COMPLETED")
                    for future in [future for future in running if future.done()]:
                        future.result()
                        del running[future]
                        self.bar.update()
            finally:
                for future in running:
                    future.cancel()
                while not all(future.done() for future in running):
                    self._kill()
                    time.sleep(0.1)

    def _show(self, running: dict[Future[None], str]) -> None:
        self.bar.set_description_str(next(iter(running.values()), "storing"), refresh=False)
        self.bar.set_postfix_str(self._work.describe())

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


class _LongWork:
    """Follows the progress that a chapter reports, to say how long its current piece of work has left."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace, self._label, self._since, self._done_then = workspace, "", 0.0, 0

    def describe(self) -> str:
        (label, done, total), now = self._workspace.progress(), time.monotonic()
        if label != self._label:
            self._label, self._since, self._done_then = label, now, done
        if not total > done > self._done_then:
            return ""
        left = (total - done) * (now - self._since) / (done - self._done_then)
        return f"{label} {done}/{total}, {tqdm.format_interval(left)} left"
