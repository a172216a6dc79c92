"""SQL, the single source of truth. Nothing outside this package runs any."""
