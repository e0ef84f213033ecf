"""Whether a factored J is positive definite, a witness where it isn't, and the words that say so."""
