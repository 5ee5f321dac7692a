"""Confidence intervals and p-values for scores, computed from sums by initial time.

`tester.SignificanceTester` is the entry point. It selects a test from the registry in that module, and
each test implements the protocol `inference.SignificanceTest`. A cell is one combination of lead time,
level and region, or one point of a map. All functions process many cells at once.
"""
