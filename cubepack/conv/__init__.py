"""Convolution as an implicit matrix product: channels last, with one to three spatial axes."""

from .arguments import ConvolutionOperation, RuntimeArgsLaunch
from .operations import backward_data, backward_weight, forward, forward_transposed

__all__ = [
    "ConvolutionOperation",
    "RuntimeArgsLaunch",
    "backward_data",
    "backward_weight",
    "forward",
    "forward_transposed",
]
