"""How the frame before is moved onto the one being coded."""
