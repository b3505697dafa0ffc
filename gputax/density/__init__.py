"""Clusters as regions of high density, with the rest of the rows as noise."""
