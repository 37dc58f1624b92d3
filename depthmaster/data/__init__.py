"""Data sets: pictures with depth."""
