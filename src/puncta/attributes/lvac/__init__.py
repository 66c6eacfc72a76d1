"""Learned volumetric attribute compression (LVAC): attributes as a compressed function of space."""
