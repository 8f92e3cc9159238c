"""`over=`: the body runs once for each position in a shape."""

from ..._native.call import walks as native
from ...codegen.parts import INDEX, Loop, shape_code
from ..names import Names, listed
from ..params.lowering import Lowering
from ..params.tensor import Tensor
from ..source import Source
from .grid import Walk


class OverWalk(Walk):
    has_barriers = False

    def __init__(self, names: Names, source: Source) -> None:
        super().__init__(names, source)
        over = source.over
        assert over is not None
        self.tensor: Tensor | None = None
        if isinstance(over, str) and isinstance(tensor := names.by_path.get(over), Tensor):
            if tensor.optional:
                raise ValueError(f"{names.kernel}(): over names {over}, which is optional")
            self.tensor, over = tensor, f"{over}.size" + f" // {tensor.width}" * (tensor.width > 1)
        if len(listed(over)) > 64:
            raise ValueError(f"{names.kernel}(): over has {len(listed(over))} axes, but the limit is 64")
        self.formulas = [names.formula(term, "over") for term in listed(over)]

    def native(self) -> native.Walk:
        return native.OverWalk(extent.native(self.names.resolve) for extent in self.formulas)

    def loop(self, lowering: Lowering) -> Loop:
        if self.tensor:
            extents = self.tensor.extents(lowering)
        else:
            extents = [f"{INDEX}({self.names.cpp(extent, lowering)})" for extent in self.formulas]
        return Loop(
            f"for_each_position<{len(extents)}>",
            (shape_code(extents),),
            (f"{INDEX} cubepack_i", f"const {INDEX} (&cubepack_pos)[{max(len(extents), 1)}]"),
            f"[[maybe_unused]] const {INDEX} i = cubepack_i;\n[[maybe_unused]] const auto& pos = cubepack_pos;",
        )
