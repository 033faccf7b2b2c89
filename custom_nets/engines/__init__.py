"""Ignite engines, handlers and metrics for training and validation."""
