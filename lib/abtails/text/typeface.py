"""The one typeface of the page, the PDF and the figures. It is installed with the package, so all look the same."""

from importlib.resources import files
from pathlib import Path

FONT = "Source Sans Pro"
FONT_FILES = [
    Path(str(files("font_source_sans_pro") / "files" / f"SourceSansPro-{style}.ttf"))
    for style in ("Regular", "It", "Semibold")
]
