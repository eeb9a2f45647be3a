"""Pickles of the first release name this module."""

from mtor_jax.deep.dmtor import DmtorNetwork, DmtorState

__all__ = ["DmtorNetwork", "DmtorState"]
