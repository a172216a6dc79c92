"""Modes: what each declares, and the set that a store knows."""
