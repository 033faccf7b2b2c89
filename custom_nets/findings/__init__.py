"""The table of findings, and the files that hold findings or labels."""
