"""Computation of scores, significance tests and gates from stored sums. No module here reads a field."""
