"""Training center policies with Stable-Baselines3. Only `settings` imports without torch."""
