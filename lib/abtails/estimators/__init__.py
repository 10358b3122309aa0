"""The statistical models. They take arrays and return results, and need nothing else in abtails."""
