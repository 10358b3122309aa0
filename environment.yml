# Python and Quarto. The Python packages come from pyproject.toml, pinned by constraints.txt.
channels:
  - conda-forge
dependencies:
  - python=3.13
  - quarto=1.9.38
  - pip
  - uv
