"""The size below which a problem is answered without compiling a kernel."""

# "auto" goes dense up to this many nodes, where that is as quick.
DENSE_LIMIT = 64
