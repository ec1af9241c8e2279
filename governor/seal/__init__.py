"""The store, trees, the ledger and signatures. Knows nothing about experiments."""
