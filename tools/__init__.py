"""What makes the tests' data and checks ocelli from outside.

Run each from the repository's root, as in `python -m tools.checks.abi`. See docs/development/.
"""
