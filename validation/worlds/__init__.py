"""Simulated histories, with their truth, that follow what teams do and on purpose not the models of abtails."""
