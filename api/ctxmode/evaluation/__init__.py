"""Measures recall on labelled data."""
