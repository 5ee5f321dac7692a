"""Turn a result into tables, the card, figures and the report. This layer computes no score."""
