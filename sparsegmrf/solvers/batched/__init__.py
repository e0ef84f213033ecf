"""Many small matrices of one pattern, factored side by side in the lanes of the processor's vectors."""
