"""The `groups` study: skill by region and stratum, and the disparity between those groups."""
