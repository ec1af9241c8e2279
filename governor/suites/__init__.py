"""Reads test suites, one reader for each format."""
