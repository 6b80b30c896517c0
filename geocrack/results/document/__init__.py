"""A report as a list of blocks, which is written once and rendered as HTML and for Word."""
