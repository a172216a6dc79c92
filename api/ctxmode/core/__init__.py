"""The one synchronous, thread-safe core behind every surface."""
