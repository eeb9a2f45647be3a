"""Pickles of the first release name this module."""

from mtor_jax.linear.proximal_gradient import FistaResult

__all__ = ["FistaResult"]
