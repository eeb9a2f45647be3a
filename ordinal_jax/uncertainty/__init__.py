"""What follows every method: calibration, the decision rule and grade intervals."""
