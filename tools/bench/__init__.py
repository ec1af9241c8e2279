"""Measures governor's whole commands beside their peers. docs/performance.md gives the method."""
