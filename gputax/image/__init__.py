"""Segmentation of photographs, multispectral images and volumes."""

from gputax.image.reading import read_image
from gputax.image.segmentation import Segmentation
from gputax.image.segmenter import Segmenter, segment

__all__ = ["Segmentation", "Segmenter", "read_image", "segment"]
