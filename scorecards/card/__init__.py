"""Layout and rendering of the scorecard."""
