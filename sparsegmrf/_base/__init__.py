"""Input is checked and copied here, once: arrays, matrices, labels, graphs and files."""
