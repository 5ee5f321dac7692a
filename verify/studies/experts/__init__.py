"""The `experts` study: a blinded assessment of the systems by forecasters."""
