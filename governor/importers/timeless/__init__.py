"""Reads the evidence bundles of Timeless Harness."""
