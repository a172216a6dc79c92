"""From a request to ranked candidates: pool, signals, weights."""
