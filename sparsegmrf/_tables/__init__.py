"""How a caller's table is read, for fitting and for networks. It loads pandas, so import it only when it is needed."""
