"""What makes the tests' data and checks ocelli from outside.

Run each from the repository's root, as in `python -m tools.checks.abi`. docs/development/testing.md lists them.
"""
