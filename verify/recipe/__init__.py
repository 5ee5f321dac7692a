"""Parsing and validation of the recipe, the configuration of a verification run.

Each module defines the pydantic models for one group of keys. `schema.Recipe` combines them, and `loading`
builds a `Recipe` from a YAML file or a mapping.
"""
