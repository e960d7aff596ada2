"""A task family whose instances are models of past studies."""
