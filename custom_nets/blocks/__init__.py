"""The papers' layers."""
