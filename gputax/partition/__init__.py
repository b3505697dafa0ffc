"""Partitions by prototypes and mixtures."""
