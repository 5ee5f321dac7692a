"""The engine behind `verify.Evaluator`, which scores batches of fields as a running model produces them."""
