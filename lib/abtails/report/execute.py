"""Executing one chapter's notebook with papermill."""

import logging
import os
import subprocess
import tempfile
from collections.abc import Callable
from typing import Any

import papermill
from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import AsyncKernelManager

from abtails.errors import InputError, ReportError
from abtails.parameters.model import Parameters
from abtails.report.project import Project
from abtails.report.workspace import PROJECT_VARIABLE, WORK_VARIABLE, Workspace

_OUTDATED = " If an earlier abtails copied this notebook, make a new copy, and move your own chapters into it."


def execute(
    project: Project,
    chapter: str,
    params: Parameters,
    workspace: Workspace,
    started: Callable[[int], None] = lambda _: None,
) -> None:
    """Run a notebook in a kernel of this Python, and save it even if it fails. `started` is told the kernel's id."""
    environment = os.environ | {
        WORK_VARIABLE: str(workspace.folder.resolve()),
        PROJECT_VARIABLE: str(project.folder),
        # The user's IPython start-up files would put their variables among the parameters.
        "IPYTHONDIR": str(workspace.scratch.resolve() / f"ipython-{chapter}"),
        # The matrices are tiny, and idle BLAS threads would spin on the cores that the likelihood needs.
        "OPENBLAS_NUM_THREADS": "1",
    }

    sockets = tempfile.TemporaryDirectory(prefix="abtails-")

    class Kernel(AsyncKernelManager):
        def __init__(self, **options: Any) -> None:
            # With no folders to search, a `python3` kernel of the user's cannot shadow this environment's.
            specs = KernelSpecManager(kernel_dirs=[])
            # Kernels that start together can be handed the same TCP port, so each has socket files instead.
            super().__init__(kernel_spec_manager=specs, transport="ipc", ip=f"{sockets.name}/kernel", **options)

        async def start_kernel(self, **options: Any) -> None:  # type: ignore[override]
            await super().start_kernel(env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, **options)
            started(self.provisioner.pid)  # type: ignore[union-attr]

    target = workspace.executed(chapter)
    target.parent.mkdir(exist_ok=True)
    # papermill warns of every parameter that the notebook does not declare; the model has checked them.
    logging.getLogger("papermill").setLevel(logging.CRITICAL)
    try:
        papermill.execute_notebook(
            *(
                str(path.resolve()).replace("{", "{{").replace("}", "}}")
                for path in (project.notebook(chapter), target)
            ),
            parameters=params.model_dump(mode="json", exclude_unset=True),
            kernel_name="python3",
            kernel_manager_class=Kernel,
            progress_bar=False,
            request_save_on_cell_execute=False,
        )
    except papermill.PapermillExecutionError as error:
        if error.ename == InputError.__name__:
            raise InputError(f"The chapter {chapter!r} stopped: {error.evalue}") from None
        outdated = error.ename in ("ImportError", "ModuleNotFoundError") and "'abtails." in error.evalue
        problem = f"{error.ename}: {error.evalue}{f'.{_OUTDATED}' * outdated}"
        raise ReportError(f"The chapter {chapter!r} failed with {problem}") from None
    except RuntimeError:
        raise ReportError(f"The chapter {chapter!r} failed: its kernel died, perhaps for lack of memory.") from None
    finally:
        sockets.cleanup()
