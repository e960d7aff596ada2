"""A result in words, and as one HTML page."""
