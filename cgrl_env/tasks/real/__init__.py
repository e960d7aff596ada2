"""Real models on public data: trained for real, or replayed from recorded runs."""
