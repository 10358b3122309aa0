"""Run the notebooks on the README's example, and store the text that nbval will compare."""

import tempfile
from pathlib import Path

import nbformat

from abtails import build_report
from abtails.parameters.load import read_file

ROOT = Path(__file__).resolve().parents[1]
_LABEL = (
    "> **The results below are stored from the simulated example,** whatever the parameters say. For your own, run "
    "`abtails report my.csv`, or `papermill {} out.ipynb -p data my.csv` for this chapter alone."
)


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
    # Running the notebook removes this, and Quarto shows it if it renders the stored outputs.
    first = code_cells[0]
    first.outputs = [nbformat.v4.new_output("display_data", {"text/markdown": _LABEL.format(path.name)})]
    first.metadata.tags = ["parameters", "nbval-ignore-output"]
    nbformat.write(notebook, path)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        run = build_report(read_file(ROOT / "params/example.yml"), formats=[], out=folder)
        for notebook in (ROOT / "reports").glob("*.ipynb"):
            store(notebook, run / "notebooks" / notebook.name)
