"""How good predictions are, with confidence intervals, and what the rows that they were made for are like."""
