"""Variables that are computed from other variables of the same source, member by member."""
