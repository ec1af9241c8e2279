"""Extracts the text of a Word, PowerPoint, Excel or PDF file.

It runs as a program of its own in a sandbox, where governor may be out of sight. So it imports
nothing of governor's, and its own modules only by relative names.
"""
