"""A declared signature of a function that has constant parameters. It gives a request for each set of their values."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from kernlet import _core, types

# The inputs for compiling an overload: a signature, and the values of the arguments that are compile-time constants.
Request = tuple[types.Signature, tuple[Any, ...]]


def _convert_constant(value: Any, declared: Any) -> Any:
    """`value` as the type `declared`. As for a run-time argument, only a float may be rounded."""
    if isinstance(declared, types.BaseTuple) and isinstance(value, tuple) and len(value) == len(declared):
        items = list(map(_convert_constant, value, declared))
        return value._make(items) if hasattr(value, "_make") else tuple(items)
    if isinstance(declared, (types.Number, types.Boolean)) and isinstance(value, (int, float, complex, np.generic)):
        number = value.item() if isinstance(value, np.generic) else value
        converted = declared.cast_python_value(number)
        if isinstance(declared, (types.Float, types.Complex)) or converted == number:
            return converted
    elif _core.as_type(types.typeof(value)) is declared:
        return value
    raise TypeError(f"the signature declares {declared}, which cannot represent {value!r}")


class SignatureTemplate(NamedTuple):
    """Pickles refer to this class by name."""

    signature: types.Signature
    # For each parameter, None or the value that it must have: 16 for types.literal(16), int32 for typeof(np.int32).
    fixed_values: tuple[Any, ...]

    @classmethod
    def from_signature(cls, signature: object, constant_mask: int) -> SignatureTemplate:
        """A literal type fixes a value only for a parameter whose bit is set in `constant_mask`."""
        parsed = _core.as_signature(signature)
        args = signature if isinstance(signature, tuple) else getattr(signature, "args", parsed.args)
        values = [
            getattr(type_, "instance_type", getattr(type_, "literal_value", None) if constant_mask >> i & 1 else None)
            for i, type_ in enumerate(args)
        ]
        return cls(parsed, tuple(values))

    def is_complete(self, constant_mask: int) -> bool:
        """Whether each constant parameter has a fixed value."""
        return all(value is not None or not constant_mask >> i & 1 for i, value in enumerate(self.fixed_values))

    def make_request(self, constant_mask: int, values: tuple[Any, ...] | None = None) -> Request:
        """Raises TypeError or OverflowError if a constant in `values`, which default to the fixed ones, is invalid."""
        args, constants = list(self.signature.args), list(self.fixed_values)
        for index, value in enumerate(self.fixed_values if values is None else values):
            fixed_value = self.fixed_values[index]
            if (
                fixed_value is not None
                and (_core.as_type(value) if types._is_type(fixed_value) else value) != fixed_value
            ):
                raise TypeError(f"the signature fixes argument {index} as {fixed_value!r}, but it is {value!r}")
            if value is not None and constant_mask >> index & 1:
                constants[index] = _convert_constant(value, args[index])
                args[index] = types._get_static_type()
        has_constants = any(constant is not None for constant in constants)
        return types.Signature(self.signature.return_type, args), tuple(constants) if has_constants else ()


def make_candidate_requests(
    templates: tuple[SignatureTemplate, ...], constant_mask: int, values: tuple[Any, ...]
) -> list[Request]:
    """The request of each template that accepts the constants `values`. Among templates that differ only in the types
    of constants, one that declares the values' own types is preferred, and otherwise the first."""

    def count_conversions(template: SignatureTemplate) -> int:
        pairs = zip(values, template.signature.args)
        return sum(value is not None and _core.value_type(value) is not declared for value, declared in pairs)

    requests: dict[tuple[Any, ...], Request] = {}
    failures = []
    for template in sorted(templates, key=count_conversions):
        try:
            if len(template.fixed_values) == len(values):
                request = template.make_request(constant_mask, values)
                requests.setdefault(request[0].args, request)
        except (TypeError, OverflowError) as error:
            failures.append(error)
    if failures and not requests:
        raise failures[0]
    return list(requests.values())
