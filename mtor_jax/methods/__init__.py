"""RMTOR, DMTOR and polr as the commands call them: from a dataset to a stored model."""
