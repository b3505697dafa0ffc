"""Projections onto fewer dimensions."""
