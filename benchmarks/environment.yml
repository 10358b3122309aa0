# R's ashr, which only the benchmark uses.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - r-ashr
