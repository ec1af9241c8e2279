"""What reviewers get: the packet, the leak scan, the judge's prompt and the review page."""
