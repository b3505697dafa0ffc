"""Saved models: one versioned file, with no pickle in it."""

from gputax.saving.archive import load, save

__all__ = ["load", "save"]
