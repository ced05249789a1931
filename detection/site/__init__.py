"""A site: its assets' baselines, and what changed since."""
