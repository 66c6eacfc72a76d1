"""Makes models: generated clouds go through the real coders, and torch fits what the nets saw."""
