"""How a run starts, fails and stops. Most tests use one small chapter of their own, to be quick."""

import os
import re
import resource
import signal
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

import nbformat
import papermill
import psutil
import pytest

from abtails import Chapter, InputError, ReportError, build_report
from abtails.cli import main
from abtails.parameters.load import validate
from abtails.parameters.model import Parameters
from tests.notebooks.regression import text_of
from tests.notebooks.test_stored import QUARTO
from tests.report.own import project
from tests.support import BIN, ROOT, abtails, report, results
from tools.list_parameters import parameter_cell

OWN = ("--notebooks", "own", "--format", "none")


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


@pytest.mark.parametrize(
    ("settings", "goal"),
    [
        (["seed=2", "simulate.experiments=50"], "revenue_120d"),
        (["data=mine.csv"], None),
        (["data=mine.csv", "goal=sales"], "sales"),
        (["simulate.variants=2"], None),
        (["simulate={experiments: 50}"], None),
    ],
)
def test_only_the_examples_own_history_gets_the_examples_settings(settings, goal, monkeypatch):
    asked = []
    monkeypatch.setattr("abtails.report.runner.build_report", lambda values, **_: asked.append(validate(values)))
    assert main(["report", *(f"--set={each}" for each in settings)]) == 0
    (params,), company = asked, goal == "revenue_120d"
    assert (params.goal, params.simulate.company, bool(params.guardrails)) == (goal, company, company)


def test_a_missing_quarto_is_reported_before_any_work(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(sys, "executable", str(tmp_path / "python"))
    with pytest.raises(InputError, match="Quarto was not found"):
        build_report({}, out=tmp_path)
    assert not list(tmp_path.iterdir())


def test_an_old_quarto_is_refused_before_any_work(tmp_path, monkeypatch):
    (tmp_path / "quarto").write_text("#!/bin/sh\necho 1.3.450\n")
    (tmp_path / "quarto").chmod(0o755)
    monkeypatch.setattr(sys, "executable", str(tmp_path / "python"))
    with pytest.raises(InputError, match=r"Quarto 1\.3\.450 is too old"):
        build_report({}, out=tmp_path / "runs")
    assert not (tmp_path / "runs").exists()


def test_an_out_that_cannot_be_written_is_named(tmp_path, capsys):
    (tmp_path / "file").touch()
    assert main(["report", "--format", "none", "--out", str(tmp_path / "file/runs")]) == 2
    assert "Cannot make a run's folder" in capsys.readouterr().err


def test_a_disk_that_takes_no_more_is_reported(tmp_path):
    project(tmp_path, wordy="show.say('word ' * 200_000)")
    done = abtails(
        "report", *OWN, cwd=tmp_path, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (500_000, 500_000))
    )
    assert (done.returncode, done.stdout) == (2, "")
    assert "Cannot write the run in 'runs': File too large" in done.stderr
    assert "Traceback" not in done.stderr
    assert [run.suffix for run in (tmp_path / "runs").iterdir()] == [".failed"]


def test_a_failed_run_spares_a_process_that_its_caller_started_meanwhile(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    wait = (
        "import pathlib, time\npathlib.Path('started').touch()\nwhile not pathlib.Path('go').exists(): time.sleep(0.05)"
    )
    project(tmp_path, broken=f"{wait}\n1 / 0", slow="import time; time.sleep(600)")
    bystanders = []

    def start_one():
        while not (tmp_path / "started").exists():
            time.sleep(0.05)
        bystanders.append(subprocess.Popen(["sleep", "120"]))
        (tmp_path / "go").touch()

    threading.Thread(target=start_one, daemon=True).start()
    with pytest.raises(ReportError, match="ZeroDivisionError"):
        build_report({}, formats=[], notebooks="own")
    with bystanders[0] as bystander:
        alive = bystander.poll() is None
        bystander.kill()
    assert alive


def test_a_chapter_waits_for_what_an_earlier_one_keeps(tmp_path):
    first = (
        "import time, pandas as pd; time.sleep(1)\nchapter.finish('', results={}, table=pd.DataFrame({'x': [1, 2]}))"
    )
    second = "chapter.finish('', results={'sum': chapter.earlier('first').table['x'].sum()})"
    project(tmp_path, {"second": ["first"]}, second=second, first=first)
    assert results(report(*OWN, cwd=tmp_path))["second"] == {"sum": 3}


def test_a_log_gets_a_line_for_each_chapter_and_no_bar(tmp_path):
    project(tmp_path, one="chapter.finish('', results={})")
    assert re.fullmatch(r"\[1/1\] one done at \d+ s\n", abtails("report", *OWN, cwd=tmp_path).stderr)


def test_a_failed_chapter_is_named_and_kept_and_stops_the_others(tmp_path):
    project(tmp_path, broken="1 / 0", slow="import time; time.sleep(600)")
    done = abtails("report", *OWN, cwd=tmp_path, timeout=120)
    (run,) = (tmp_path / "runs").iterdir()
    assert (done.returncode, done.stdout, run.suffix) == (1, "", ".failed")
    assert "'broken' failed with ZeroDivisionError" in done.stderr
    assert "Traceback" not in done.stderr
    assert "ZeroDivisionError" in (run / "notebooks/broken.ipynb").read_text("utf-8")
    assert not (run / "manifest.json").exists()


@pytest.mark.slow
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


@pytest.mark.parametrize("ignored", [False, True])
def test_a_hang_up_leaves_no_scratch_files_and_nohup_runs_on(tmp_path, ignored):
    wait = "while not pathlib.Path('go').exists(): time.sleep(0.05)"
    project(tmp_path, slow=f"import pathlib, time\npathlib.Path('started').touch()\n{wait}")
    temporary = tempfile.mkdtemp()  # The path of a socket file must be short.
    process = subprocess.Popen(
        [BIN / "abtails", "report", *OWN],
        cwd=tmp_path,
        env=os.environ | {"TMPDIR": temporary},
        preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_IGN if ignored else signal.SIG_DFL),
    )
    while process.poll() is None and not (tmp_path / "started").exists():
        time.sleep(0.05)
    for _ in range(3):
        process.send_signal(signal.SIGHUP)
        time.sleep(0.03)
    (tmp_path / "go").touch()
    assert process.wait(60) == (0 if ignored else 130)
    assert [run.suffix for run in (tmp_path / "runs").iterdir()] == ["" if ignored else ".failed"]
    assert not list(tmp_path.glob("runs/*/scratch"))
    Path(temporary).rmdir()  # Only an empty folder can be removed.


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux enforces the limit.")
def test_quarto_out_of_address_space_names_the_limit(tmp_path):
    project(tmp_path, quick="show.say('Hello.')")
    limit = (8 << 30,) * 2
    arguments = ("report", "--notebooks", "own", "--format", "html")
    done = abtails(*arguments, cwd=tmp_path, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, limit))
    assert done.returncode == 2
    assert "ulimit -v" in done.stderr
    assert "stack trace" not in done.stderr.lower()


@pytest.mark.slow
def test_a_runs_parameters_work_from_elsewhere_and_changed_data_gets_another_name(tmp_path):
    runs, given = [], "d.csv"
    for rows, folder in (30, tmp_path), (31, tmp_path / "elsewhere"):
        folder.mkdir(exist_ok=True)
        (tmp_path / "d.csv").write_text("experiment,effect,se\n" + "".join(f"e{k},{k - 15},1\n" for k in range(rows)))
        runs.append(report(given, "--only", "audit", "--format", "none", cwd=folder))
        given = runs[-1] / "params.yml"
        assert results(runs[-1])["audit"]["rows_used"] == rows
        assert re.fullmatch(r"\d{8}T\d{6}Z-[0-9a-f]{10}", runs[-1].name)
    assert runs[0].name[-10:] != runs[1].name[-10:]
    stored = {"results.json", "manifest.json", "params.yml", "audit.xlsx", "experiments.csv", "notebooks"}
    assert {path.name for path in runs[0].iterdir()} == stored


def test_bare_papermill_runs_a_chapter_and_refuses_a_misspelt_key(tmp_path):
    command = [ROOT / "reports/audit.ipynb", "out.ipynb", "-f", ROOT / "params/beyond-correlation.yml"]
    options = {"cwd": tmp_path, "program": BIN / "papermill", "env": os.environ | {"JUPYTER_PREFER_ENV_PATH": "1"}}
    assert abtails(*command, **options).returncode == 0
    shown = "\n".join(text_of(cell.get("outputs", [])) for cell in nbformat.read(tmp_path / "out.ipynb", 4).cells)
    assert "20 simulated experiments" in shown
    assert not re.search(QUARTO, shown)
    refused = abtails(*command, "-p", "seed", "3", "-p", "audit.larges", "3", **options).stderr
    assert "Unknown parameter 'audit.larges'. The nearest valid one is 'audit.largest'" in refused
    assert "Passed unknown parameter: seed" not in refused


def test_papermill_lists_the_common_keys_and_they_leave_the_defaults_as_they_are():
    for path in (ROOT / "reports").glob("*.ipynb"):
        assert {"data", "goal", "guardrails", "audit"} <= papermill.inspect_notebook(path).keys()
        assert nbformat.read(path, 4).cells[1].source == parameter_cell(), "Run `make outputs`."
    exec(parameter_cell().removeprefix("%reset -f"), namespace := {})
    assert Chapter("tails", "", namespace).params == Parameters()
    exec("audit.largest = 5; guardrails = {'refunds': 2}", namespace)
    assert Chapter("tails", "", namespace).params == Parameters(audit={"largest": 5}, guardrails={"refunds": 2})


def test_a_notebook_run_alone_runs_the_chapters_that_it_needs(tmp_path, monkeypatch):
    project(tmp_path, {"second": ["first"]}, second="", first="chapter.finish('', results={}, kept=3)")
    monkeypatch.chdir(tmp_path / "own")
    assert Chapter("second", "", {}).earlier("first").kept == 3
