"""Small chapters of a test's own."""

import nbformat
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook


def write_chapter(folder, name, code):
    start = f"from abtails import Chapter, show\nchapter = Chapter({name!r}, 'What of {name}?', globals())"
    cells = [
        new_markdown_cell(f"# On {name} {{#sec-{name}}}"),
        new_code_cell("", metadata={"tags": ["parameters"]}),
        new_code_cell(start),
        new_code_cell(code),
    ]
    kernel = {"name": "python3", "language": "python", "display_name": "Python"}
    nbformat.write(new_notebook(cells=cells, metadata={"kernelspec": kernel}), folder / f"{name}.ipynb")


def project(folder, needs=None, **chapters):
    """A project in `folder/own`, with each chapter's code."""
    (folder / "own").mkdir(exist_ok=True)
    (folder / "own/chapters.yml").write_text("".join(f"{name}: {(needs or {}).get(name, [])}\n" for name in chapters))
    for name, code in chapters.items():
        write_chapter(folder / "own", name, code)
