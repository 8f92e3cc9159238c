"""The kernel object's cold methods. Calling it, `bind` and `k[grid, block]` are native."""

import copy
import copyreg
import inspect
import operator
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NoReturn, Self, TypedDict, Unpack

from .._native.call.dispatch import Dispatcher
from .._native.launch.vectorcall import enable_vectorcall
from .._native.values.info import AddressType
from ..backends import backend_for
from ..backends.kernels import Compiled, compile_kernel, compiled_in
from ..codegen.compute_kernel import ComputeKernel
from ..codegen.parts import CubeDim
from ..codegen.promises import without_promises
from ..codegen.text import Origin, check_identifier, compiler_options, include_folders
from ..kernels.definition import Definition
from ..kernels.existing.declaration import Global
from ..kernels.existing.variant import ExistingVariant
from ..kernels.explanation import explanation
from ..kernels.files import neighbourhoods
from ..kernels.interface import DEFAULT_SETTINGS, Handle, configured
from ..kernels.introspection import literal_origin, user_frame
from ..kernels.names import Term, Terms
from ..kernels.pickling import from_state, state_of
from ..kernels.recipes import KernelSignature, KernelVariant
from ..kernels.source import Source
from ..kernels.walks.grid import Walk
from ..kernels.walks.over import OverWalk
from ..lazy_imports import importing

if TYPE_CHECKING:
    from ..tools.sanitizer.results import Profile
    from ..tools.tuning import Candidates


class Settings(TypedDict, total=False):
    """The options that `using` can change."""

    grid: Terms | None
    block: Terms | None
    cluster: Terms | None
    cooperative: bool
    pdl: bool
    address_type: AddressType | None
    checked: bool


class Options(Settings, total=False):
    over: Terms | None
    axes: Mapping[str, Term]
    require: Terms
    min_blocks: Term | None
    shared: Mapping[str, Sequence[Any]]
    preamble: str | Path
    include_dirs: Iterable[str | os.PathLike[str]]
    options: Iterable[str]


_FOR_BODIES = {"over", "shared", "preamble", "min_blocks"}


@enable_vectorcall
class Kernel(Dispatcher):
    """A kernel made from a dict of parameter names and annotations, as `@kernel` makes one from a function.

    A call checks its arguments and launches where its arrays are. `k[grid, block](...)` gives it a geometry.

        fill = Kernel("fill", {"out": Out[f32]}, "out[i] = 1;", over="out")
        fill(out)
    """

    __module__ = "cubepack"  # pickles name it by this, wherever it is defined

    _signature: KernelSignature

    def __init__(
        self, name: str, params: Mapping[str, Any], body: str | Path | Global, **options: Unpack[Options]
    ) -> None:
        if not isinstance(name, str):
            raise TypeError(f"a kernel's name must be a string, not {type(name).__name__}")
        for parameter in params:
            check_identifier(parameter, f"{name}(): the parameter")
        parameters = [
            inspect.Parameter(parameter, inspect.Parameter.POSITIONAL_OR_KEYWORD, annotation=annotation)
            for parameter, annotation in params.items()
        ]
        if isinstance(body, Global):
            self._define_global(name, parameters, body, Walk, options)
        else:
            self._define(name, parameters, *read_code(body, name, "body"), Walk, options)

    def _define_global(
        self,
        name: str,
        parameters: Iterable[inspect.Parameter],
        existing: Global,
        walk: type[Walk],
        options: Options,
        defined_in: str | None = None,
    ) -> None:
        if walk is not Walk:
            raise TypeError(f"{name}(): a Global has its own threads and blocks, so it needs @kernel")
        _refuse_unknown(name, options, Options.__annotations__.keys() - _FOR_BODIES)
        code, origin = read_code(existing.source, name, "source", defined_in)
        shared = {"dynamic_shared": ("u8", existing.shared_mem)} if existing.shared_mem != 0 else {}
        given: Options = {**options, "shared": shared}
        self._define(name, parameters, existing.call, origin, walk, given, {}, (code, origin), existing.backend)

    def _define(
        self,
        name: str,
        parameters: Iterable[inspect.Parameter],
        body: str,
        body_origin: Origin,
        walk: type[Walk],
        options: Options,
        rules: Mapping[str, tuple[str, Origin]] | None = None,
        preamble: tuple[str, Origin] | None = None,
        backend: str | None = None,
    ) -> None:
        allowed = Options.__annotations__.keys() - (Walk.options - walk.options)
        _refuse_unknown(name, options, allowed)
        if not isinstance(shared := options.get("shared", {}), Iterable):
            raise TypeError(f'{name}(): shared must be a dict, such as {{"tile": (f32, 16, 16)}}, not {shared!r}')
        preamble = preamble or read_code(options.get("preamble", ""), name, "preamble")
        folders = [*include_folders(options.get("include_dirs", ())), *neighbourhoods((body, body_origin), preamble)]
        source = Source(
            name,
            tuple(parameters),
            body,
            body_origin,
            walk if options.get("over") is None else OverWalk,
            options.get("over"),
            options.get("require", ()),
            dict(shared),
            *preamble,
            tuple(dict.fromkeys(folders)),
            compiler_options(options.get("options", ())),
            copy.copy(options.get("axes", {})),
            rules or {},
            options.get("min_blocks"),
            backend=backend,
        )
        settings = {option: options.get(option, default) for option, default in DEFAULT_SETTINGS.items()}
        configured(self, KernelSignature(Definition(source)), settings)

    def using(self, **settings: Unpack[Settings]) -> Self:
        """The same kernel with other launch options, sharing its compiled code.

        For example, `k.using(block=128, checked=True)(x, out)`.
        """
        _refuse_unknown(self.__name__, settings, DEFAULT_SETTINGS.keys())
        twin = type(self).__new__(type(self))
        configured(twin, self._signature, {**Handle(self).settings, **settings})
        vars(twin).update(vars(self))
        return twin

    def lower(self, /, *args: Any, **kwargs: Any) -> ComputeKernel:
        """The ComputeKernel that this call would run, fit for any grid. It prints as C++: `print(k.lower(x, out))`."""
        if self._signature.family:
            raise TypeError(f"{self.__name__}() is a Global, so no code is generated for it; see explain()")
        return without_promises(self._inspect(args, kwargs)[1])

    def pack(self, /, *args: Any, **kwargs: Any) -> bytes:
        """The Info bytes that this call would pass: `k.pack(x, out).hex()`."""
        variant, *_, packed = self._snapshot(args, kwargs, ahead=False)
        return packed[: variant.found.filling.size] if isinstance(variant, ExistingVariant) else packed

    def explain(self, /, *args: Any, **kwargs: Any) -> str:
        """A table of this call's variant, geometry, address type and Info fields: `print(k.explain(x, out))`."""
        variant, grid, block, rows, packed = self._snapshot(args, kwargs, ahead=False)
        if isinstance(variant, ExistingVariant):
            return variant.explanation(grid, block, sum(rows), packed)
        return explanation(*self._inspect(args, kwargs))

    def profile(self, /, *args: Any, **kwargs: Any) -> "Profile":
        """Runs this call under the sanitizer, and counts each line's sectors and bank conflicts: `k.profile(x)`."""
        with importing:
            from ..tools.sanitizer import gpu_plans, profile_of

        return profile_of(self.__name__, lambda: gpu_plans.call_as_on_a_gpu(self, args, kwargs))

    def compile(self, arch: str | None, /, *args: Any, **kwargs: Any) -> Compiled:
        """Compiles this call's variant into the cache, and launches nothing.

        With an `arch` such as "sm_90" it needs no GPU, and NumPy arrays can stand in for the real ones.
        With None it compiles for wherever the arrays are.

            k.compile("sm_90", x, out).registers
        """
        if arch is not None and not isinstance(arch, str):
            raise TypeError("compile() takes an architecture such as 'sm_90', or None, before the arguments")
        existing, _, block, rows, _ = self._snapshot(args, kwargs, ahead=arch is not None)
        if isinstance(existing, ExistingVariant):
            found = existing.found if arch is None else existing.finder.find(backend_for(arch).raw_program)
            return compiled_in(found.program, found.kernel, cube_dim=block, shared_bytes=sum(rows))
        variant, kernel, *_ = self._inspect(args, kwargs, ahead=arch is not None)
        backend = variant.recipe.backend if arch is None else backend_for(arch)
        return compile_kernel(backend, kernel, variant.unit(variant.reason()))

    def torch_op(
        self,
        name: str,
        *,
        backward: Callable[..., Any] | None = None,
        materialize_grads: bool = True,
        autocast: Literal["lower", "f32", "widest"] | None = None,
    ) -> Callable[..., Any]:
        """Registers this kernel as a torch operator, which autograd, `torch.compile` and `torch.export` understand.

        It takes the kernel's arguments without the outputs that have a default, and returns those. `backward` gets
        a gradient for each output, then every argument, and by keyword any output that it names. It returns a
        gradient for each array argument. `autocast` says what the inputs become under `torch.autocast`.

            square = squares.torch_op("mylib::square", backward=lambda grad, x: (2 * x * grad,))
        """
        import_module("torch")  # not under the lock, since it adds fork hooks
        with importing:
            from ..operators.torch_operator import define

        return define(self, name, backward, materialize_grads, autocast)

    def jax_op(self) -> Callable[..., Any]:
        """This kernel as a function of JAX arrays, which XLA calls directly under `jax.jit`.

        It takes the kernel's arguments without the outputs that have a default, and returns every array that the
        kernel writes. Numbers are fixed when it is traced.

            y = jax.jit(squares.jax_op())(x)
        """
        import_module("jax")
        with importing:
            from ..operators.jax_operator import JaxOperator

        return JaxOperator(self)

    def time(self, /, *args: Any, **kwargs: Any) -> float:
        """The seconds that one launch takes on its device, as in `matmul.time(a, b)`. It writes no argument."""
        with importing:
            from ..tools.timing import seconds_of

        return seconds_of(self.__name__, self._prepare(args, kwargs, ahead=False))

    def autotune(self, candidates: "Candidates", key: Terms = (), *, scratch: Iterable[str] = ()) -> "TunedKernel":
        """A kernel that takes the other arguments: `matmul.autotune({"TILE": (8, 16, 32)}, key=("M", "N"))(a, b)`.

        Its first call for each variant and each power-of-two bucket of `key` times the candidates, which are
        values for constants or for "block". The fastest is kept in the cache. The candidates must agree in every
        output but those that `scratch` names.
        """
        return TunedKernel(self, candidates, key, scratch=scratch)

    def _snapshot(
        self, args: tuple[Any, ...], kwargs: dict[str, Any], ahead: bool
    ) -> tuple[KernelVariant | ExistingVariant, tuple[int, ...], tuple[int, ...], list[int], bytes]:
        """A kernel whose grid is given only at launch is inspected as if it had one block."""
        covers_work = self._signature.definition.walk.native().covers_work
        has_grid = covers_work or self._geometry or self._settings["grid"] is not None
        return (self if has_grid else self.using(grid=1))._prepare(args, kwargs, ahead).snapshot()

    def _inspect(
        self, args: tuple[Any, ...], kwargs: dict[str, Any], ahead: bool = False
    ) -> tuple[KernelVariant, ComputeKernel, tuple[int, ...], bytes]:
        variant, grid, block, rows, info = self._snapshot(args, kwargs, ahead)
        assert isinstance(variant, KernelVariant)
        body = variant.kernel.body
        shared = (replace(array, shape=(n, *array.shape[1:])) for array, n in zip(body.shared, rows, strict=True))
        kernel = replace(variant.kernel, cube_dim=CubeDim(*block), body=replace(body, shared=tuple(shared)))
        return variant, kernel, grid, info

    @property
    def __name__(self) -> str:
        return self._signature.name

    @property
    def __signature__(self) -> inspect.Signature:
        definition = self._signature.definition
        added = (
            p for p, leaf in zip(definition.walk.parameters, definition.walk.leaves, strict=True) if not leaf.access
        )
        return inspect.Signature([*definition.source.parameters, *added])

    def __repr__(self) -> str:
        return f"<cubepack.Kernel {self.__name__}({', '.join(self.__signature__.parameters)})>"

    def __reduce__(self) -> tuple[Any, ...]:
        state = state_of(self._signature.definition.source, Handle(self).settings)
        return copyreg.__newobj__, (type(self),), state  # type: ignore[attr-defined]

    def __setstate__(self, state: Mapping[str, Any]) -> None:
        source, settings = from_state(state)
        configured(self, KernelSignature(Definition(source)), settings)


@enable_vectorcall
class TunedKernel(Kernel):
    """What `k.autotune(...)` returns. It is called, bound and pickled as `k` is, without the tuned constants.

    For example, `tuned = TunedKernel(matmul, {"TILE": (8, 16, 32)})` is `matmul.autotune({"TILE": (8, 16, 32)})`.
    """

    __module__ = "cubepack"

    def __init__(
        self, kernel: Kernel, candidates: "Candidates", key: Terms = (), *, scratch: Iterable[str] = ()
    ) -> None:
        with importing:
            from ..tools.tuning import Tuning

        self._plain, self._tuning = kernel, Tuning(Handle(kernel), candidates, key, scratch)
        configured(self, self._tuning.twin.signature, self._tuning.twin.settings).steer(self._tuning.tuner)
        vars(self).update({name: value for name, value in vars(kernel).items() if name.startswith("__")})

    def best(self, /, *args: Any, **kwargs: Any) -> dict[str, Any]:
        """The choice for this call, such as `{"TILE": 16}` from `tuned.best(a, b)`. It tunes if need be, and writes
        no argument."""
        return self._tuning.best(args, kwargs)

    def using(self, **settings: Unpack[Settings]) -> Self:
        """The same candidates with other launch options, as in `tuned.using(checked=True)`. It is tuned apart."""
        if "block" in settings and self._tuning.tunes_block:
            raise TypeError(f"{self.__name__}(): block is tuned, so using() cannot set it")
        tuning = self._tuning
        return type(self)(self._plain.using(**settings), tuning.choices, tuning.key, scratch=tuning.scratch)

    def autotune(self, candidates: "Candidates", key: Terms = (), *, scratch: Iterable[str] = ()) -> NoReturn:
        raise TypeError(f"{self.__name__}() is tuned already; give all the candidates to one autotune()")

    def jax_op(self) -> NoReturn:
        raise TypeError(
            f"{self.__name__}() is tuned, which needs arrays, and XLA has none when it compiles; "
            "pass the choice from best() to the plain kernel's operator"
        )

    def __getitem__(self, geometry: object, /) -> NoReturn:
        raise TypeError(
            f"{self.__name__}() is tuned, so it takes no [grid, block]; give the geometry as expressions, "
            "with using(grid=..., block=...)"
        )

    @property
    def __signature__(self) -> inspect.Signature:
        return inspect.Signature(
            [p for p in self._plain.__signature__.parameters.values() if p.name not in self._tuning.constants]
        )

    def __reduce__(self) -> tuple[Any, ...]:
        """It names only what is public, so that later releases can read it."""
        tuning = self._tuning
        return operator.methodcaller("autotune", tuning.choices, tuning.key, scratch=tuning.scratch), (self._plain,)


def read_code(code: object, name: str, part: str, defined_in: str | None = None) -> tuple[str, Origin]:
    """C++ given as text, or as a Path relative to the file that defines the kernel."""
    caller = user_frame().f_code
    if isinstance(code, Path):
        path = Path(defined_in or caller.co_filename).absolute().parent / code
        return path.read_text(encoding="utf-8-sig", errors="surrogateescape"), Origin(str(path), 1)
    if not isinstance(code, str):
        raise TypeError(f"{name}(): the {part} must be a string or a Path, not {type(code).__name__}")
    return code, literal_origin(code, caller) or Origin(f"<{part} of {name}>", 1)


def _refuse_unknown(name: str, given: Iterable[str], allowed: Iterable[str]) -> None:
    if unknown := set(given) - set(allowed):
        raise TypeError(f"{name}() cannot take the option {min(unknown)!r}; it takes {', '.join(sorted(allowed))}")
