import subprocess
import sys
from pathlib import Path

from abtails.estimators import compiled as lanes

USER = """
from lanes import exp, kernel

@kernel
def of(x):
    return exp(x)

print(round(of(1.0), 3), len(of.stats.cache_hits))
"""


def test_a_kernel_is_cached_until_what_it_inlines_changes(tmp_path):
    def run(source):
        (tmp_path / "lanes.py").write_text(source, "utf-8")
        return subprocess.check_output([sys.executable, "-Bc", "import user"], cwd=tmp_path, text=True).split()

    (tmp_path / "user.py").write_text(USER)
    source = Path(lanes.__file__).read_text("utf-8")
    doubled = source.replace("return (even + odd * rest)", "return 2 * (even + odd * rest)")
    assert [run(each) for each in (source, source, doubled)] == [["2.718", "0"], ["2.718", "1"], ["5.437", "0"]]
