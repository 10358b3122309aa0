import os
import platform

from benchmarks import against_ashr, against_mashr, against_numpy, against_nutpie, commands, reports
from validation.checks import main

if __name__ == "__main__":
    print(f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}")
    main(
        {
            "mashr": against_mashr.compare,
            "ashr": against_ashr.compare,
            "study": against_nutpie.study,
            "fit": against_nutpie.large_fit,
            "tails": against_numpy.compare,
            "commands": commands.waits,
            "first": reports.first_report,
            "example": reports.example,
            "scaling": reports.scaling,
            "snapshots": reports.snapshots,
        }
    )
