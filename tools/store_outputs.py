"""Run the notebooks named, or all, alone on their defaults, and store the text that nbval will compare."""

import sys
from pathlib import Path

import nbformat
from nbclient import NotebookClient

REPORTS = Path(__file__).resolve().parents[1] / "reports"


def store(path: Path) -> None:
    notebook = nbformat.read(path, as_version=4)
    kernel = notebook.metadata.kernelspec
    NotebookClient(notebook, record_timing=False).execute(cwd=REPORTS)
    notebook.metadata = {"kernelspec": kernel, "language_info": {"name": "python"}}
    for cell in notebook.cells:
        for output in cell.get("outputs", []):
            for kind in "image/png", "text/html":  # These are large, and nbval compares neither.
                output.get("data", {}).pop(kind, None)
            output.get("metadata", {}).pop("abtails", None)
    nbformat.write(notebook, path)


if __name__ == "__main__":
    for each in [REPORTS / f"{name}.ipynb" for name in sys.argv[1:]] or sorted(REPORTS.glob("*.ipynb")):
        store(each)
        print(each.name)
