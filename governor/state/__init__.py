"""The fold: manifests in, the state of each run out. Pure."""
