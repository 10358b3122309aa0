"""How a run starts, fails and stops. Most tests use one small chapter of their own, to be quick."""

import os
import re
import signal
import subprocess
import sys
import time

import nbformat
import psutil
import pytest
from nbformat.v4 import new_code_cell, new_notebook

from abtails import InputError, build_report
from abtails.cli import main
from tests.support import BIN, ROOT, abtails, report, results

OWN = ("--notebooks", "own", "--format", "none")


def project(folder, **chapters):
    (folder / "own").mkdir(exist_ok=True)
    (folder / "own/chapters.yml").write_text("".join(f"{name}: []\n" for name in chapters))
    for name, code in chapters.items():
        start = f"from abtails import Chapter\nchapter = Chapter({name!r}, '?', globals())"
        cells = [new_code_cell("", metadata={"tags": ["parameters"]}), new_code_cell(start), new_code_cell(code)]
        kernel = {"name": "python3", "language": "python", "display_name": "Python"}
        nbformat.write(new_notebook(cells=cells, metadata={"kernelspec": kernel}), folder / f"own/{name}.ipynb")


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def start(folder):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen([BIN / "abtails", "report", *OWN], cwd=folder, **pipes)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--set", "sead=3"], "nearest valid one is 'seed'"),
        (["absent.csv"], "absent.csv"),
        (["--only", "tail"], "nearest is 'tails'"),
        (["--format", "docx"], "no format 'docx'"),
        (["--set", "previous=nowhere"], "not the folder of a finished run"),
    ],
)
def test_a_mistake_exits_with_2_before_any_work(arguments, message, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert main(["report", *arguments]) == 2
    assert message in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


def test_a_missing_quarto_is_reported_before_any_work(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(sys, "executable", str(tmp_path / "python"))
    with pytest.raises(InputError, match="Quarto was not found"):
        build_report({}, out=tmp_path)
    assert not list(tmp_path.iterdir())


def test_a_failed_chapter_is_named_and_kept_and_stops_the_others(tmp_path):
    project(tmp_path, broken="1 / 0", slow="import time; time.sleep(600)")
    done = abtails("report", *OWN, cwd=tmp_path, timeout=120)
    (run,) = (tmp_path / "runs").iterdir()
    assert (done.returncode, done.stdout, run.suffix) == (1, "", ".failed")
    assert "'broken' failed with ZeroDivisionError" in done.stderr
    assert "Traceback" not in done.stderr
    assert "ZeroDivisionError" in (run / "notebooks/broken.ipynb").read_text("utf-8")
    assert not (run / "manifest.json").exists()


def test_two_runs_at_once_and_stopped_runs_damage_nothing(tmp_path):
    project(tmp_path, quick="chapter.finish('', results={'seed': chapter.params.seed})")
    together = [start(tmp_path), start(tmp_path)]
    runs = {tmp_path / process.communicate()[0].strip() for process in together}
    assert [results(run) for run in runs] == [{"quick": {"seed": 1}}] * 2
    before = contents(tmp_path / "runs")

    project(tmp_path, slow="import pathlib, time; pathlib.Path('started').touch(); time.sleep(600)")
    for how, status, suffix in (signal.SIGINT, 130, ".failed"), (signal.SIGKILL, -9, ".running"):
        process = start(tmp_path)
        while process.poll() is None and not (tmp_path / "started").exists():
            time.sleep(0.05)
        (tmp_path / "started").unlink()
        kernels = psutil.Process(process.pid).children(recursive=True)
        process.send_signal(how)
        assert "Traceback" not in process.communicate(timeout=60)[1]
        assert process.returncode == status
        assert kernels
        assert [p for p in psutil.wait_procs(kernels, 20)[1] if p.status() != psutil.STATUS_ZOMBIE] == []
        assert len(list(tmp_path.glob(f"runs/*{suffix}"))) == 1
    assert before.items() <= contents(tmp_path / "runs").items()


def test_changed_data_is_read_again_under_another_name(tmp_path):
    runs = []
    for rows in 30, 31:
        (tmp_path / "d.csv").write_text("experiment,effect,se\n" + "".join(f"e{k},{k - 15},1\n" for k in range(rows)))
        runs.append(report("d.csv", "--only", "audit", "--format", "none", cwd=tmp_path))
        assert results(runs[-1])["audit"]["rows_used"] == rows
        assert re.fullmatch(r"\d{8}T\d{6}Z-[0-9a-f]{10}", runs[-1].name)
    assert runs[0].name[-10:] != runs[1].name[-10:]


def test_bare_papermill_runs_a_chapter_and_refuses_a_misspelt_key(tmp_path):
    command = [ROOT / "reports/audit.ipynb", "out.ipynb", "-f", ROOT / "params/beyond-correlation.yml"]
    options = {"cwd": tmp_path, "program": BIN / "papermill", "env": os.environ | {"JUPYTER_PREFER_ENV_PATH": "1"}}
    assert abtails(*command, **options).returncode == 0
    assert "40 simulated results from 20 experiments" in (tmp_path / "out.ipynb").read_text("utf-8")
    assert "nearest valid one is 'seed'" in abtails(*command, "-p", "sead", "3", **options).stderr


def test_every_notebook_has_stored_outputs_for_nbval_to_compare():
    for path in (ROOT / "reports").glob("*.ipynb"):
        outputs = [output for cell in nbformat.read(path, 4).cells for output in cell.get("outputs", [])]
        assert any(re.search(r"\d", output.data.get("text/markdown", "")) for output in outputs), path.name


def test_importing_abtails_leaves_pymc_alone():
    code = "import sys; from abtails import *; sys.exit('pymc' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
