"""The interactive page: Python works out what it shows, and its own scripts draw that."""
