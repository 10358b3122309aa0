"""Running a report's steps side by side, with a progress bar, and stopping them all if one must stop."""

import contextlib
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait

import psutil
from tqdm import tqdm

from abtails.report.workspace import Workspace

Steps = dict[str, Callable[[], None]]
# A chapter that waits for another holds its place, so three keep two cores busy.
_AT_ONCE = 3
_BAR = "{desc:<10}{percentage:3.0f}%|{bar:12}| {elapsed} gone, {remaining} left{postfix}"


def run_stages(stages: Sequence[Steps], workspace: Workspace) -> None:
    """Finish each stage before the next. Steps start in order, in threads, leaving this one to hear Ctrl-C."""
    others, work = _descendants(), _LongWork(workspace)
    total = sum(map(len, stages))
    with ThreadPoolExecutor(_AT_ONCE) as pool, tqdm(total=total, bar_format=_BAR, smoothing=0, mininterval=0) as bar:
        for steps in stages:
            running: dict[Future[None], str] = {}
            try:
                running |= {pool.submit(step): name for name, step in steps.items()}
                while running:
                    bar.set_description_str(next(iter(running.values())), refresh=False)
                    bar.set_postfix_str(work.describe())
                    for done in wait(running, 1.0, "FIRST_COMPLETED").done:
                        done.result()
                        del running[done]
                        bar.update()
            finally:
                for future in running:
                    future.cancel()
                while not all(future.done() for future in running):
                    for process in _descendants() - others:
                        with contextlib.suppress(psutil.NoSuchProcess):
                            process.kill()
                    time.sleep(0.1)
        bar.set_description_str("done")


def _descendants() -> set[psutil.Process]:
    return set(psutil.Process().children(recursive=True))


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
