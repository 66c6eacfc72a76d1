"""The learned coder of integers, which positions and attributes both use."""
