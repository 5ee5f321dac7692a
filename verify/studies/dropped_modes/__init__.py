"""The `dropped_modes` study: observed weather that a system does not produce, and the reverse."""
