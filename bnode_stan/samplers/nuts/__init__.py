"""Stan's NUTS, with a warm-up that all chains share."""
