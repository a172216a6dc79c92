"""What makes an owner searchable: arrays and postings in RAM, and the Chroma collections."""
