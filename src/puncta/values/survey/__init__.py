"""Codes records that are in the order in which a scanner measured them."""
