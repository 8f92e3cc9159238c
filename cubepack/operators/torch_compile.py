"""Keeping `torch.compile` from running what it traced through an earlier definition of an operator.

Its caches know an operator by name alone. A compiled graph calls the current kernel, but has the results' types and
shapes, autocast's conversions and the whole of `backward` built in.
"""

import uuid
from importlib import import_module

from .parameters import Parameters

torch = import_module("torch")


class CompiledUses:
    """Those of one definition. Dynamo runs an operator on fakes before it looks in any cache."""

    def __init__(self, name: str, parameters: Parameters, autocast: str | None) -> None:
        self._key, self._traced = f"cubepack operator {name}", False
        outline = parameters.declared, parameters.definition.source.axes, parameters.is_reduction
        self._outline = repr((*outline, [leaf.path for leaf in parameters.returned], autocast))

    def note_results(self) -> None:
        """Adds all that decides them to the key of each cache on disk."""
        if torch._guards.TracingContext.try_get():
            self._traced = True
            self._add_to_keys(self._key, self._outline)

    def note_gradient(self) -> None:
        """No key can hold all that a Python function depends on, so the cache of traced gradients must miss.

        Inductor's own cache is found by the graph that the trace gives, and still serves.
        """
        if torch._guards.TracingContext.try_get():
            config = import_module("torch._functorch.config")
            config.enable_autograd_cache = config.enable_remote_autograd_cache = False  # type: ignore[attr-defined]
            if config.enable_autograd_cache:  # an environment variable holds it on
                self._add_to_keys(f"{self._key} gradient", uuid.uuid4().hex)

    def forget(self) -> None:
        """Drops what this process has compiled, if any of it may have used the definition."""
        if self._traced:
            torch.compiler.reset()

    @staticmethod
    def _add_to_keys(name: str, value: str) -> None:
        config = import_module("torch._inductor.config")
        marked = {**config.unsafe_marked_cacheable_functions, name: value}
        config.unsafe_marked_cacheable_functions = marked  # type: ignore[attr-defined]
