"""Types and primitives that every other layer shares."""
