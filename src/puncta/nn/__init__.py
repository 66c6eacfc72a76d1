"""The exact engine that every coder runs on, and the model files that it reads."""
