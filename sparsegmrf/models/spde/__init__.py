"""Fields on a grid or a mesh that solve a stochastic partial differential equation (SPDE)."""
