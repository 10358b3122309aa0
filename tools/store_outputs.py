"""Run the notebooks on the README's example, and store the text that nbval will compare."""

import tempfile
from pathlib import Path

import nbformat

from abtails import build_report
from abtails.parameters.load import read_file

ROOT = Path(__file__).resolve().parents[1]


def store(path: Path, executed: Path) -> None:
    notebook = nbformat.read(path, as_version=4)
    outputs = {cell.id: cell.get("outputs") for cell in nbformat.read(executed, as_version=4).cells}
    code_cells = [cell for cell in notebook.cells if cell.cell_type == "code"]
    for count, cell in enumerate(code_cells, 1):
        cell.outputs, cell.execution_count = outputs[cell.id], count
        for output in cell.outputs:
            output.metadata = {}
            for kind in "image/png", "text/html":  # These are large, and nbval compares neither.
                output.data.pop(kind, None)
    nbformat.write(notebook, path)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        run = build_report(read_file(ROOT / "params/example.yml"), formats=[], out=folder)
        for notebook in (ROOT / "reports").glob("*.ipynb"):
            store(notebook, run / "notebooks" / notebook.name)
