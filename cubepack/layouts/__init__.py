"""Layouts: maps from a logical position to a position in a buffer, both counted in vectors."""
