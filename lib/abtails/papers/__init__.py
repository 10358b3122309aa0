"""The two papers' own fits. They describe a history and reproduce the papers; no decision rests on them."""
