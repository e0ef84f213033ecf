"""The latent vector's posterior for given hyperparameters, and the marginal likelihood that comes with it."""
