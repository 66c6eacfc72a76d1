"""`python -m puncta`."""

from puncta.cli import main

main()
