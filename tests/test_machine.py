"""Machines that lack something: a home folder, room on the disk, or POSIX."""

import json
import os
import resource
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

import abtails
from abtails.cli import main
from tests import support
from tests.report.own import project

NOBODY = 54321


def test_windows_is_sent_to_wsl(monkeypatch, capsys):
    monkeypatch.setattr(sys, "platform", "win32")
    assert main(["priors", "run"]) == 2
    assert "WSL" in capsys.readouterr().err
    with pytest.raises(abtails.InputError, match="WSL"):
        abtails.analyse()


def test_wsl_is_named_before_fcntl_is_missed():
    code = "import sys; sys.modules['fcntl'] = None; from abtails import build_report"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "WSL" in done.stderr.splitlines()[-1]


def test_init_on_a_full_disk_can_be_tried_again(tmp_path):
    (tmp_path / "d.csv").write_text("experiment,effect,se\na,1,1\n")
    full = support.abtails(
        "init", "d.csv", cwd=tmp_path, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))
    )
    assert (full.returncode, "Cannot write 'd.yml'" in full.stderr) == (2, True)
    assert support.abtails("init", "d.csv", cwd=tmp_path).returncode == 0
    written = (tmp_path / "d.yml").read_text()
    assert support.abtails("init", "d.csv", cwd=tmp_path).returncode == 2
    assert (tmp_path / "d.yml").read_text() == written


@pytest.fixture
def homeless():
    """Options that run a command as a user who can write only in its working folder and in `TMPDIR`."""
    with tempfile.TemporaryDirectory() as name:
        top = Path(name)
        top.chmod(0o755)
        shutil.copytree(support.ROOT / "lib", top / "lib", ignore=shutil.ignore_patterns("__pycache__"))
        for part in "reports", "params", "_quarto.yml":
            (top / part).symlink_to(support.ROOT / part)
        for folder in (top / "lib").rglob(""):
            folder.chmod(0o555)
        for folder in top / "work", top / "tmp":
            folder.mkdir()
            folder.chmod(0o777)
        environment = {"PATH": os.environ["PATH"], "PYTHONPATH": str(top / "lib"), "TMPDIR": str(top / "tmp")}
        # Root can write anywhere. Any other user has a home, unless `HOME` says otherwise.
        user = {"user": NOBODY, "group": NOBODY, "extra_groups": []} if os.geteuid() == 0 else {}
        options = {"cwd": top / "work", "env": environment | ({} if user else {"HOME": "/"}), **user}
        try:
            subprocess.run([sys.executable, "-c", f"open({str(top / '_quarto.yml')!r})"], check=True, **options)
        except (PermissionError, subprocess.CalledProcessError):
            pytest.skip("Another user cannot read this checkout.")
        yield options


CACHED = """
import json, os, pathlib, abtails, numpy
from abtails.estimators.effects.linear import inverse_of
inverse_of(numpy.eye(1))
cache = pathlib.Path(os.environ["XDG_CACHE_HOME"])
print(json.dumps([str(cache), cache.parent.stat().st_mode & 0o777, len(list(cache.rglob("*.nbi")))]))
"""


def test_the_caches_go_to_a_new_private_folder(homeless):
    runs = [json.loads(subprocess.check_output([sys.executable, "-c", CACHED], **homeless)) for _ in range(2)]
    (first, mode, compiled), (second, *_) = runs
    assert (mode, compiled) == (0o700, 1)
    assert first != second
    assert not list(Path(homeless["env"]["TMPDIR"]).iterdir())


def test_a_cache_that_the_user_chose_is_kept(homeless):
    homeless["env"] |= {"HOME": "/", "XDG_CACHE_HOME": str(homeless["cwd"] / "cache")}
    subprocess.run([sys.executable, "-c", CACHED], check=True, **homeless)
    assert list(homeless["cwd"].rglob("*.nbi"))


@pytest.mark.slow
@pytest.mark.parametrize("home", [{}, {"HOME": "/"}])
def test_a_report_builds_with_no_home(homeless, home):
    homeless["env"] |= home
    project(
        homeless["cwd"],
        drawn="import abtails.estimators.compiled as c, matplotlib.pyplot\nshow.say(f'{c.exp(0.0)}')",
    )
    for theme in (support.ROOT / "reports").iterdir():
        if theme.is_file() and theme.suffix not in (".ipynb", ".yml"):
            shutil.copy(theme, homeless["cwd"] / "own")
    done = support.abtails("report", "--notebooks", "own", **homeless)
    assert done.returncode == 0, done.stderr
    assert {path.suffix for path in homeless["cwd"].glob("runs/*/report.*")} == {".html", ".pdf"}
    assert not list(Path(homeless["env"]["TMPDIR"]).iterdir())
