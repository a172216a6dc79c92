"""The HTTP service: /v1, the chat proxy and the inspector."""
