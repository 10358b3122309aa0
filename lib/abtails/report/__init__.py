"""Running the notebooks, and the folder that a run leaves."""
