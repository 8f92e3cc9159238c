"""What a convolution kernel is told besides its tensors and their layout."""

from enum import Enum

from cubepack import Const, FastDivmod, Scalar, struct, u32


class ConvolutionOperation(Enum):
    """Which of the four products a kernel computes: `operation=ConvolutionOperation.Forward`."""

    Forward = 0
    BackwardData = 1
    BackwardWeight = 2
    ForwardTransposed = 3


@struct
class RuntimeArgsLaunch:
    """Describes the im2col matrix's columns: `padded_channels` for each of the filter's taps.

    `padded_channels` is `channels` rounded up to the tile's alignment, and `shape_k` is the filter's
    volume times that.

        RuntimeArgsLaunch(shape_k=36, channels=3, padded_channels=4, operation=ConvolutionOperation.Forward)
    """

    shape_k: Scalar[u32]
    channels: Scalar[u32]
    padded_channels: FastDivmod[u32]
    operation: Const[ConvolutionOperation]
