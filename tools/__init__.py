"""What makes the tests' data and checks ocelli from outside.

Run each from the repository's root, as in `python -m tools.checks.abi`. docs/testing.md lists them.
"""
