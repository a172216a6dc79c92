"""Migrations are only ever appended."""
