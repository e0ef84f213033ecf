"""The hyperparameters' priors, their posterior, and the search for its mode."""
