"""RMTOR and DMTOR as scikit-learn estimators."""
