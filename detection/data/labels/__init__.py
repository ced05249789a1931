"""Readers for the files that labelling tools write."""
