"""The model of "Beyond Correlation": the true effects on a proxy and a goal, apart from their shared noise."""
