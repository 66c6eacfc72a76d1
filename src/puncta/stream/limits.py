"""How much a stream may ask of its reader (docs/format.md)."""

MAX_TILE_RECORDS = 1 << 20
MAX_TILE_BYTES = 64 << 20
