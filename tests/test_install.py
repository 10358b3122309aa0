"""The package as a stranger installs it, outside the checkout."""

import os
import shutil
import subprocess

import pytest
import yaml

from abtails import ReportError
from abtails.report.render import Quarto
from tests.support import BIN, QUICK, ROOT, abtails, report, results

WITH_QUARTO = os.environ | {"PATH": f"{os.environ['PATH']}{os.pathsep}{BIN}", "PYTHONDONTWRITEBYTECODE": ""}


def uv(*arguments, cwd):
    subprocess.run([BIN / "uv", "--quiet", *arguments], cwd=cwd, check=True)


@pytest.mark.parametrize(
    ("source", "python"),
    [
        pytest.param("wheel", "3.11", marks=pytest.mark.slow),
        pytest.param("wheel", BIN / "python", marks=pytest.mark.slow, id="wheel-pinned"),
        pytest.param("git", "3.11", marks=pytest.mark.slow),
        pytest.param("git", BIN / "python", marks=pytest.mark.slow, id="git-pinned"),
    ],
)
def test_it_builds_the_example_from_an_empty_folder(source, python, tmp_path):
    run = install_and_report(source, python, tmp_path, *QUICK)
    assert results(run)["impact"]["total"]["launches"] > 0
    (tmp_path / "week.csv").write_text("experiment,metric,effect,se\nbanner,revenue_120d,-9,1\n")
    done = abtails("review", run, "week.csv", cwd=tmp_path, program=tmp_path / "env/bin/abtails", env=WITH_QUARTO)
    assert "1 not to ship" in (tmp_path / done.stdout.strip()).read_text("utf-8"), done.stderr


def test_a_wheel_builds_a_report_that_needs_no_model_compiled(tmp_path):
    assert results(install_and_report("wheel", "3.11", tmp_path, *QUICK, "--only", "audit"))["audit"]


def install_and_report(source, python, tmp_path, *arguments):
    uv("venv", "--python", python, "env", cwd=tmp_path)
    package = f"git+{ROOT.as_uri()}"
    if source == "wheel":
        uv("build", "--wheel", "--out-dir", tmp_path, cwd=ROOT)
        (package,) = tmp_path.glob("*.whl")
    uv("pip", "install", "--python", "env", package, cwd=tmp_path)
    (tmp_path / "empty").mkdir()
    run = report(*arguments, cwd=tmp_path / "empty", program=tmp_path / "env/bin/abtails", env=WITH_QUARTO)
    assert (run / "report.pdf").read_bytes().startswith(b"%PDF")
    assert "Simulated data" in (run / "report.html").read_text("utf-8")
    return run


@pytest.mark.slow
def test_quarto_render_at_the_root_builds_the_example(tmp_path):
    quarto_render(tmp_path)
    assert len(list(tmp_path.glob("runs/*/report.*"))) == 2


def test_quarto_render_hands_its_parameters_on(tmp_path):
    with pytest.raises(ReportError, match=r"There is no file or folder 'my:own\.csv'"):
        quarto_render(tmp_path, "-P", "data:my:own.csv")


def quarto_render(folder, *arguments):
    shutil.copy(ROOT / "_quarto.yml", folder)
    shutil.copytree(ROOT / "tools", folder / "tools")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PATH", str(BIN), prepend=os.pathsep)
        Quarto.find().run(["render", *arguments], folder)


def test_make_with_no_conda_prints_the_line_to_run(tmp_path):
    for name in "Makefile", "environment.yml", "pyproject.toml", "constraints.txt":
        shutil.copy(ROOT / name, tmp_path)
    done = subprocess.run(
        [shutil.which("make"), "report"], cwd=tmp_path, env={"PATH": str(tmp_path)}, capture_output=True
    )
    assert done.returncode
    assert b"micro.mamba.pm/install.sh" in done.stderr


def test_make_asks_conda_forge_alone_for_the_listed_packages(tmp_path):
    for name in "Makefile", "environment.yml":
        shutil.copy(ROOT / name, tmp_path)
    (tmp_path / "micromamba").write_text('#!/bin/sh\nmkdir .conda\necho "$@" > asked\n')
    (tmp_path / "micromamba").chmod(0o755)
    path = f"{tmp_path}{os.pathsep}{os.environ['PATH']}"
    subprocess.run(["make", ".conda/.created"], cwd=tmp_path, env={"PATH": path}, check=True, capture_output=True)
    asked, listed = (tmp_path / "asked").read_text(), yaml.safe_load((ROOT / "environment.yml").read_bytes())
    assert listed["channels"] == ["conda-forge"]
    assert "--override-channels --channel conda-forge --prefix" in asked
    assert asked.split("./.conda")[1].split() == listed["dependencies"]
