"""UniFHiD: one sparse-convolution model for exact and lossy geometry (docs/unifhid.md)."""
