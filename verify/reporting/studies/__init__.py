"""The presentation of each study: sentences, captioned tables, figures and files."""
