"""Makes the vectors in conformance/, as spec/README.md describes them."""
