"""Losses and probabilities that put an order on a network's outputs, without a forest."""
