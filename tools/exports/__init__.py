"""Exports of checkpoints in the layouts that other tools write."""
