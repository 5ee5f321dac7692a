"""The `model_card` study: the facts of a model card, and a checklist of the evaluation."""
