"""Station truths: quality control, accounting for dropped reports, and height correction."""
