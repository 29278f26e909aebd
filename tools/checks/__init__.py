"""Checks of the built library and of the exports, against independent judges."""
