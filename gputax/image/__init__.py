"""Segmentation of photographs by colour."""

from gputax.image.files import read_image
from gputax.image.segmenter import Segmentation, Segmenter, segment

__all__ = ["Segmentation", "Segmenter", "read_image", "segment"]
