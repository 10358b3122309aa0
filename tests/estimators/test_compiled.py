import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from scipy import special

from abtails.estimators import compiled

USER = """
from compiled import exp, kernel
from model.constants import POWER

@kernel
def of(x):
    return exp(POWER * x)

print(round(of(1.0), 3), len(of.stats.cache_hits))
"""


def test_a_kernel_is_cached_until_what_it_uses_changes(tmp_path):
    def run(source, power):
        (tmp_path / "compiled.py").write_text(source, "utf-8")
        (tmp_path / "model/constants.py").write_text(f"POWER = {power}")
        return subprocess.check_output([sys.executable, "-Bc", "import model.user"], cwd=tmp_path, text=True).split()

    (tmp_path / "model").mkdir()
    (tmp_path / "model/user.py").write_text(USER)
    source = Path(compiled.__file__).read_text("utf-8")
    doubled = source.replace("return float(series", "return float(2 * series")
    assert run(source, 1) == ["2.718", "0"]
    assert run(source, 1) == ["2.718", "1"]
    assert run(source, 2) == ["7.389", "0"]
    assert run(doubled, 2) == ["14.778", "0"]


def test_the_special_functions_have_their_stated_digits():
    x, z = np.linspace(-300, 700, 2001), np.linspace(-20, 8, 281)
    assert list(map(compiled.exp, x)) == pytest.approx(np.exp(x), rel=1e-12, abs=0)
    assert compiled.exp(-np.inf) == compiled.exp(-300.0)
    assert list(map(compiled.normal_cdf, z)) == pytest.approx(special.ndtr(z), rel=1e-9, abs=0)


def test_compiling_is_announced_once_and_loading_is_not(tmp_path):
    imports = "import numpy; from abtails.estimators.effects import linear, noise"
    code = f"{imports}; linear.inverse_of(noise.noise_of(numpy.eye(2)))"
    options = {"env": os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}, "capture_output": True, "text": True}
    said = [subprocess.run([sys.executable, "-c", code], check=True, **options).stderr for _ in range(2)]
    assert [each.count("is compiling") for each in said] == [1, 0]
