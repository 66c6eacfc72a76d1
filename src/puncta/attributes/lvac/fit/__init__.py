"""Fitting by gradient descent. Only these modules use torch, and decoding needs none of them."""
