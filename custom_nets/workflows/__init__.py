"""Whole jobs: a batch of scans, an export, a cross-validation."""
