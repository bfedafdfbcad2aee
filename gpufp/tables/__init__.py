"""Stored tables: their columns, their manifest, and how they are written and read."""
