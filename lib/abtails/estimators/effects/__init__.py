"""The model of all metrics, on which every decision rests."""
