"""Diagnostic plots and maps."""
