"""The model of "A/B Testing with Fat Tails": a Student-t distribution of true effects on one metric."""
