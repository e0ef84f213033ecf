"""A formula: formulaic parses it and codes its terms, and the variables in them are evaluated here."""
