"""Summaries of the turns that have left the window."""
