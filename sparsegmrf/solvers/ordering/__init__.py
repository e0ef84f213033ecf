"""Fill-reducing orderings, and the elimination tree by which their costs are compared."""
