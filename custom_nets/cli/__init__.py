"""The `nodules` command."""
