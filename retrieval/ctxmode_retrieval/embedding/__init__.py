"""Embedders: the default ONNX model, sentence-transformers and OpenAI-compatible endpoints."""
