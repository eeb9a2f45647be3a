"""RMTOR: its objective, its solver and the choice of λ."""
