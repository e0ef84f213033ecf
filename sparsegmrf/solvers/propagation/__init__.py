"""Gaussian belief propagation. The docstring of `belief_propagation` describes the methods."""
