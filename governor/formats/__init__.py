"""Readers of what people bring: plans, skills, folders, repositories, tables, verdicts."""
