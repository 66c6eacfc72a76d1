"""Coders of positions and of their order."""
