"""From an outline to a size, a category and a change."""
