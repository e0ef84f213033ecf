"""How responses depend on the linear predictor: link functions, families, and a family together with its data."""
