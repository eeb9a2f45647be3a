"""DMTOR: its network, its step and its training."""
