"""Measures puncta and its rivals on real files, by real round trips, into the same records."""
