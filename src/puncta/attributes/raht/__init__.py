"""The region-adaptive hierarchical transform (RAHT), and the coders built on it."""
