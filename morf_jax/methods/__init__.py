"""The image methods as the commands call them: `fit` and `apply`."""
