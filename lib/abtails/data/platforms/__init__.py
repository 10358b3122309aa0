"""What is particular to each experimentation platform's export."""
