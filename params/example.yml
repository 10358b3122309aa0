# The default report, on SIMULATED data: 800 experiments in three areas, with conversion as a proxy for revenue.
#
# With no `data`, abtails simulates a history, and prints the truth beside each estimate. The keys under
# `simulate` in docs/parameters.md change that history, and `abtails init DATA` writes a file for your own.
seed: 1
