"""Whole networks: tensors in, tensors out."""
