"""A retrieval-augmented memory store."""
