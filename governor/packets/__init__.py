"""Builds what reviewers and the judge are shown."""
