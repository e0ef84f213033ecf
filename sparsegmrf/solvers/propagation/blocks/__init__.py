"""Belief propagation between vector nodes, whose messages are small dense blocks."""
