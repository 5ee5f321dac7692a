"""The import of the partial sums that the Model Evaluation Tools (MET) write to .stat files."""
