"""Pickles of the first release name this module."""

from mtor_jax.linear.rmtor import RmtorResult

__all__ = ["RmtorResult"]
