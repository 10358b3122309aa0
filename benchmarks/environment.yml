# R's ashr and mashr, which only the benchmarks use.
channels:
  - conda-forge
dependencies:
  - r-ashr
  - r-mashr
