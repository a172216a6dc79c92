"""The chat proxy: memory in front of an OpenAI-compatible server."""
