"""The store of sums in `DIR/sums`: its manifest, parts, map tiles and shard status files.

docs/reference/store.md describes the file format.
"""
