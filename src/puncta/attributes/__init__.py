"""Lossy coding of the fields that are known to be continuous."""
