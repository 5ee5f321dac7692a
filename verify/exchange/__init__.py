"""Exchange with other verification systems: the import of MET's sums and the export of WMO's scores."""
