"""Writing the plain files that a finished run leaves."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

import yaml

from abtails import form
from abtails.parameters.model import Parameters
from abtails.reader.export import write_csv
from abtails.stored.paths import with_paths
from abtails.stored.plain import plain
from abtails.stored.run import FORMAT_VERSION
from abtails.withheld import Withheld

if TYPE_CHECKING:
    from abtails.analysis.whole import Analysis


def store_record(folder: Path, params: Parameters, results: dict[str, Any], manifest: dict[str, Any]) -> None:
    """What every run has. Paths are stored in full, so that its parameters work from any directory."""
    values = with_paths(params.model_dump(mode="json"), lambda _, path: path.absolute())
    (folder / "params.yml").write_text(yaml.safe_dump(values, sort_keys=False, allow_unicode=True), "utf-8")
    for name, value in {"results": results, "manifest": {"format_version": FORMAT_VERSION} | manifest}.items():
        text = json.dumps(plain(value), indent=1, allow_nan=False, ensure_ascii=False)
        (folder / f"{name}.json").write_text(text + "\n", "utf-8")


def store_analysis(folder: Path, analysis: "Analysis", *, fitted: bool) -> None:
    """The worksheet and the tables, and the model unless none is to be `fitted`. What is withheld has no file."""
    from abtails.audit.worksheet import write_worksheet

    write_worksheet(analysis.worksheet, folder / "audit.xlsx")
    if not fitted:
        write_csv(analysis.experiments_unfitted, folder / "experiments.csv")
        return
    tables = {"experiments": analysis.experiments, "proxy": analysis.proxy_table, "impact": analysis.impact_table}
    for name, table in tables.items():
        if not isinstance(table, Withheld):
            write_csv(table, folder / f"{name}.csv")
    (folder / "models.json").write_bytes(form.dump(analysis.scorer))
