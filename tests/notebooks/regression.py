"""A pytest plugin that has nbval run the notebooks on the README's example, and allow for Monte Carlo error.

Every word must be as stored. So must every number, but for rounding in its last decimal. The sampler takes another
path on another processor, so in a cell tagged `sampled` a table's rows may change places, and a number may also move:

- an estimate by a quarter of the width of its 95% interval, which is about one posterior standard deviation;
- an end of that interval by half of the width;
- a number with no interval by a fifth of itself.
"""

import os
import re
import tempfile
from functools import partial
from itertools import zip_longest
from pathlib import Path

import pytest
from nbval.plugin import IPyNbCell

_FOLDER = "ABTAILS_NBVAL_FOLDER"
_EXAMPLE = Path(__file__).parents[2] / "params/example.yml"
_NUMBER = r"−?\d+(?:,\d{3})*(?:\.\d+)?"
_INTERVAL = rf"({_NUMBER})[%×]? \(({_NUMBER})[%×]? to ({_NUMBER})[%×]?\)"
_OF_WIDTH, _OF_VALUE = (0.25, 0.5, 0.5), 0.2


def differences(stored, found, *, sampled):
    """The lines of two texts that disagree, in pairs."""
    pairs = zip_longest(_lines(stored, sampled), _lines(found, sampled), fillvalue="")
    return [(old, new) for old, new in pairs if not _agree(old, new, sampled)]


def _lines(text, sampled):
    """Without escapes, and without a table's rule, whose length follows its digits."""
    lines = [line for line in text.replace("\\", "").splitlines() if line and not re.fullmatch(r"[|:-]+", line)]
    return sorted(lines, key=_wording) if sampled else lines


def _wording(line):
    return re.sub(_NUMBER, "#", line)


def _value(number):
    return float(number.replace(",", "").replace("−", "-"))


def _agree(stored, found, sampled):
    if _wording(stored) != _wording(found):
        return False
    margins = {}
    for interval in re.finditer(_INTERVAL, stored):
        width = _value(interval[3]) - _value(interval[2])
        margins |= {interval.start(group): share * width for group, share in enumerate(_OF_WIDTH, 1)}
    for old, new in zip(re.finditer(_NUMBER, stored), re.findall(_NUMBER, found), strict=True):
        value, decimals = _value(old[0]), old[0].partition(".")[2]
        allowed = 10.0 ** -len(decimals) if decimals or sampled else 0.0
        if sampled:
            allowed += margins.get(old.start(), _OF_VALUE * abs(value))
        if abs(_value(new) - value) > allowed * (1 + 1e-9):
            return False
    return True


def text_of(outputs):
    """What a cell printed, its Markdown, and its figures' alt text."""
    shown = [output.get("data", {}) | {"printed": output.get("text", "")} for output in outputs]
    return "\n".join(each.get("text/markdown") or each.get("text/plain") or each["printed"] for each in shown)


def _compare(item, found, stored):
    sampled = "sampled" in item.cell.metadata.get("tags", [])
    pairs = differences(text_of(stored), text_of(found), sampled=sampled)
    item.comparison_traceback = [f"stored: {old}\nfound:  {new}" for old, new in pairs]
    item.comparison_traceback.append("If that change is meant, run `make outputs`.")
    return not pairs


def pytest_configure(config):
    """The notebooks share one folder, as those of a run do, so each part is computed once for all the workers."""
    if not hasattr(config, "workerinput"):
        folder = tempfile.TemporaryDirectory(prefix="abtails-")
        config.add_cleanup(folder.cleanup)
        os.environ[_FOLDER] = folder.name


def pytest_ignore_collect(collection_path):
    """Only the chapters have stored outputs."""
    return (
        True if collection_path.suffix == ".ipynb" and not collection_path.with_name("chapters.yml").exists() else None
    )


def pytest_collection_modifyitems(items):
    places = [place for place, item in enumerate(items) if isinstance(item, IPyNbCell)]
    summary_last = sorted((items[place] for place in places), key=lambda item: item.path.stem == "summary")
    for place, item in zip(places, summary_last, strict=True):
        item.compare_outputs = partial(_compare, item)
        items[place] = item


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_call(item):
    """Add the example's parameters to a notebook's own cell for them, and join it to the shared folder."""
    if not (isinstance(item, IPyNbCell) and "parameters" in item.cell.metadata.get("tags", [])):
        return
    from abtails.parameters.load import read_file, validate
    from abtails.report.execute import Kernels
    from abtails.report.project import Project
    from abtails.report.workspace import PROJECT_VARIABLE, WORK_VARIABLE, Workspace

    params, project, workspace = (
        read_file(_EXAMPLE),
        Project.open(item.path.parent),
        Workspace(Path(os.environ[_FOLDER])),
    )
    joined = {WORK_VARIABLE: str(workspace.folder), PROJECT_VARIABLE: str(project.folder)}
    item.cell.source += f"\nimport os\nos.environ.update({joined!r})\nglobals().update({params!r})"
    if item.path.stem == "summary":  # It needs the findings of any chapter that nbval has not run yet.
        with Kernels(project, validate(params), workspace) as kernels:
            for chapter in project.needs["summary"]:
                if not workspace.has(chapter):
                    kernels.execute(chapter)
