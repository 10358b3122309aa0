"""What abtails needs of the machine that it runs on."""

import atexit
import contextlib
import os
import shutil
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path

from abtails.errors import InputError

# Where Numba, Matplotlib, Jupyter, ArviZ and Quarto write, by default under the home folder.
_FOLDERS = {"XDG_CACHE_HOME": ".cache", "XDG_CONFIG_HOME": ".config", "XDG_DATA_HOME": ".local/share"}

# The matrices are tiny, and idle BLAS threads would spin on the cores that the likelihood needs.
ONE_BLAS_THREAD = {"OPENBLAS_NUM_THREADS": "1"}


def require_posix() -> None:
    """The chapters share their work through file locks and socket files."""
    if sys.platform == "win32" or find_spec("fcntl") is None:
        raise InputError("abtails does not run on Windows itself. Install and run it in WSL (`wsl --install`).")


def provide_caches() -> None:
    """Where the home folder takes no files, as in most containers, point the caches at a temporary folder.

    Caches hold compiled code, so the folder is new, private, and removed on exit. Child processes inherit it.
    """
    home = Path(os.path.expanduser("~"))  # noqa: PTH111 (`Path.home` raises for a user who has none)
    readable = home.is_absolute() and os.access(home, os.X_OK)
    if readable and _takes_files(home):
        return
    unwritable = [
        name for name, usual in _FOLDERS.items() if not _takes_files(Path(os.environ.get(name) or home / usual))
    ]
    flags = os.environ.get("PYTENSOR_FLAGS", "")
    if readable and not unwritable and "compiledir" in flags:
        return
    with contextlib.suppress(OSError):  # With nowhere to write, whatever needs no cache still works.
        private = Path(tempfile.mkdtemp(prefix="abtails-"))
        atexit.register(shutil.rmtree, private, ignore_errors=True)
        for name in unwritable:
            (private / _FOLDERS[name]).mkdir(parents=True)
            os.environ[name] = str(private / _FOLDERS[name])
        if "compiledir" not in flags:
            os.environ["PYTENSOR_FLAGS"] = f"{flags},base_compiledir={private / 'pytensor'}".lstrip(",")
        # A home that can be read stays, since paths may start with `~`.
        os.environ["HOME"] = str(home if readable else private)


def _takes_files(folder: Path) -> bool:
    """Whether `folder` can be written to, or made."""
    nearest = next((each for each in (folder, *folder.parents) if os.access(each, os.F_OK)), folder)
    return folder.is_absolute() and nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK)
