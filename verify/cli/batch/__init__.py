"""Submits runs to Slurm or PBS as job arrays."""
