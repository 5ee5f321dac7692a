"""Objects in fields: their labelling, geometry, matching and linking, for SAL, cells and cyclones."""
