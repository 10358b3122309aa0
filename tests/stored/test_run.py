"""Opening a run of either format, and setting it against a new one."""

import json
import shutil
from pathlib import Path

import pytest

from abtails import Estimate, InputError
from abtails.parameters.load import validate
from abtails.stored.changes import compare, earlier_headlines
from abtails.stored.run import Run, input_hashes, read_parameters, store_record

RELEASED = Path(__file__).parent / "version_1"


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(RELEASED, tmp_path / "team") / "runs/proxy"


def test_a_released_run_opens(folder):
    run = Run.open(folder)
    assert (run.version, run.params.goal, run.params.noise_correlation) == (1, "revenue", 0.4)
    assert earlier_headlines(run)["Experiments used"] == 120
    assert isinstance(earlier_headlines(run)["True correlation"], Estimate)


def test_a_released_runs_parameters_find_their_own_files_from_elsewhere(folder, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("proxy.csv").write_text("another file of the same name")
    run = Run.open(folder.with_name("audited"))
    found = input_hashes(validate(read_parameters(run.folder / "params.yml")))
    assert (found["data_hash"], found["worksheet_hash"]) == (run.manifest["data_hash"], run.manifest["worksheet_hash"])


@pytest.mark.parametrize("name", ["manifest.json", "results.json", "models.json"])
@pytest.mark.parametrize("content", [b"", b'{"summary": {"headl', b"[1]", b"\xff\xfe\x00", b"[" * 100_000], ids=len)
def test_a_damaged_file_is_named(folder, name, content):
    (folder / name).write_bytes(content)
    with pytest.raises(InputError, match=f"{name}' is damaged"):
        Run.open(folder).read(name)


@pytest.mark.parametrize(("change", "message"), [({"format_version": 99}, "Upgrade"), ({"run": None}, "damaged")])
def test_a_manifest_that_cannot_be_used_says_why(folder, change, message):
    (folder / "manifest.json").write_text(json.dumps(Run.open(folder).manifest | change))
    with pytest.raises(InputError, match=message):
        Run.open(folder)


@pytest.mark.parametrize(
    ("change", "code", "causes", "keys"),
    [
        ({}, {}, [], []),
        ({"title": "New"}, {}, [], ["title"]),
        ({"data": "copy.csv"}, {}, [], ["data"]),
        ({"data": "sides.csv"}, {}, ["data"], ["data"]),
        ({"ship_cost": 0.1}, {}, ["settings"], ["ship_cost"]),
        ({"audit": {"worksheet": "worksheet.xlsx"}}, {}, ["audit"], ["audit.worksheet"]),
        ({}, {"code_hash": "other"}, ["code"], []),
    ],
)
def test_the_cause_of_a_change(folder, monkeypatch, change, code, causes, keys):
    monkeypatch.chdir(folder.parents[1])
    shutil.copy("proxy.csv", "copy.csv")
    params, software = validate({"data": "proxy.csv"}), {"code_hash": "same", "packages": {"numpy": "2"}}
    manifest = {"run": "earlier", "chapters": []} | software | input_hashes(params)
    store_record(folder, params, {"summary": {"headlines": {"Launches": 3}}}, manifest)
    now = validate({"data": "proxy.csv", "previous": folder} | change)
    changes = compare(Run.open(folder), now, {"Launches": 4}, software | code)
    assert (changes.causes, [setting.key for setting in changes.settings]) == (causes, keys)
    assert [(figure.before, figure.now) for figure in changes.figures] == [(3, 4)]


def test_a_noise_matrix_is_hashed(tmp_path):
    params, hashes = validate({}).model_copy(update={"noise_correlation": str(tmp_path / "m.csv")}), set()
    for value in "0.1", "0.2":
        (tmp_path / "m.csv").write_text(f",a,b\na,1,{value}\nb,{value},1\n")
        hashes.add(input_hashes(params)["noise_hash"])
    assert len(hashes) == 2
    assert input_hashes(validate({"noise_correlation": "nested"}))["noise_hash"] is None
