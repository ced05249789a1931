"""Closed-form estimates that bundle adjustment starts from."""
