"""Trains UniFHiD: the backbone level by level, and then the octree coders that read it."""
