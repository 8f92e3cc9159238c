"""Variants in a bundle: what tells them apart, the general ones, and which may stand in for one that it lacks."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from .._native.call.walks import Walk
from ..backends.base import Part

_ANY_BLOCK = 1 << 20  # counts as a bound past every other


class VariantPart(NamedTuple):
    """The arguments of `Recipe.variant`. They are in the bundle format."""

    wide: bool
    checked: bool
    threads: int | None
    one_axis: bool
    walk_form: int
    pdl: bool = False

    @property
    def part(self) -> Part:
        return "variant", *(self if self.pdl else self[:-1])


def general_parts(seen: VariantPart, walk_forms: Iterable[int]) -> Iterator[VariantPart]:
    """For any block, grid and strides. A body can tell the address types apart, so each needs its own."""
    for walk_form in walk_forms:
        for wide in (False, True):
            yield VariantPart(wide, seen.checked, None, False, walk_form, seen.pdl)


def substitutes(wanted: VariantPart, offered: Iterable[Part], walk: Walk) -> list[VariantPart]:
    """Those that give the same result, the most specialized first."""
    fields: Iterator[Any] = (part[1:] for part in offered if part[:1] == ("variant",))
    variants = [VariantPart(*each) for each in fields]
    fitting = [
        each
        for each in variants
        if (each.wide, each.checked, each.pdl) == (wanted.wide, wanted.checked, wanted.pdl)
        and (each.threads or _ANY_BLOCK) >= (wanted.threads or _ANY_BLOCK)
        and each.one_axis <= wanted.one_axis
        and (each.walk_form == wanted.walk_form or walk.can_refit(wanted.walk_form, each.walk_form))
    ]

    def generality(each: VariantPart) -> tuple[int, ...]:
        return each.walk_form != wanted.walk_form, each.walk_form, not each.one_axis, each.threads or _ANY_BLOCK

    return sorted(fitting, key=generality)
