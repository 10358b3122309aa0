import pytest

from abtails.parameters.data import DataParameters
from tests.support import screened


@pytest.fixture
def load(tmp_path):
    """Load a history from the text of a CSV file."""

    def load(text, *, encoded="utf-8", partial=False, **parameters):
        path = tmp_path / "data.csv"
        path.write_bytes(text.encode(encoded))
        return screened(DataParameters(**parameters), path, partial=partial)

    return load
