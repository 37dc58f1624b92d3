"""Adds depth to robot data sets."""
