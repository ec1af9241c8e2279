"""The steps of `verify`. With the packages below it, this is all that a verifier must trust."""
