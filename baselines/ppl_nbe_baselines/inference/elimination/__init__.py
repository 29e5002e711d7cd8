"""Variable elimination: an order, its buckets, and the passes that sum over them."""
