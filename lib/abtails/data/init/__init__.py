"""`abtails init`: every guess about some data, for a person to confirm."""
