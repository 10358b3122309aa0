"""The answers to a team's questions, as numbers and verdicts. Each question has a folder."""
