import pytest

from abtails.parameters.data import DataParameters


@pytest.fixture
def load(tmp_path):
    """Load a history from the text of a CSV file."""

    def load(text, *, encoded="utf-8", partial=False, **parameters):
        path = tmp_path / "data.csv"
        path.write_bytes(text.encode(encoded))
        return DataParameters(**parameters).load(path, partial=partial)

    return load
