"""How good predictions are: metrics, comparisons, and overlap with the training rows."""
