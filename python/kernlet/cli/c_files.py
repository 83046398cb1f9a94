"""The text of the files that ``kernlet export`` writes. The tables are those of kl_export, in kernlet.h."""

import os
import re
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from kernlet import _core, types
from kernlet._jit import options
from kernlet._jit.compiled import CompiledOverload
from kernlet.dispatcher import get_parameter_names

VERSION = 5  # KL_EXPORT_VERSION
INT64_MAX = 2**63 - 1
GEOMETRY_OPERAND_COUNT = 6
NOTICE = "/* Written by `kernlet export`. Do not edit. */"
C_TYPES = {"bool": "bool", "float16": "uint16_t", "bfloat16": "uint16_t", "float32": "float", "float64": "double"}
C_TYPES |= {"fp8_e4m3": "uint8_t", "fp8_e5m2": "uint8_t"}


class ExportedArgument(NamedTuple):
    """A parameter of the launch function."""

    name: str
    c_type: str
    description: str
    component: int  # The index of its first scalar in the kernel's flattened arguments.
    size: int  # Of the scalar, or of an array's element, in bytes.
    kind: str  # An array's layout; or "i" for a signed integer, "p" for a pointer, "u" for any other scalar.
    ndim: int = -1  # -1 for a scalar.
    alignment: int = 0


def _list_arguments(overload: CompiledOverload) -> Iterator[ExportedArgument]:
    names, component = get_parameter_names(overload._binding_function), 0
    for index, type_ in enumerate(overload.argument_types):
        name = names[index] if index < len(names) and names[index].isascii() else str(index)
        if type_ is types._get_static_type():
            continue
        if isinstance(type_, types.Array):
            dtype = types.as_dtype(type_.dtype)
            alignment = dtype.alignment if type_.aligned else 1
            yield ExportedArgument(
                name, "const kl_array *", str(type_), component, dtype.itemsize, type_.layout, type_.ndim, alignment
            )
            component += 1 + 2 * type_.ndim
            continue
        if not isinstance(type_, (types.Number, types.Boolean, types.CPointer)):
            raise ValueError(f"an exported kernel takes numbers, arrays and pointers, and '{name}' is a {type_}")
        is_complex = isinstance(type_, types.Complex)
        scalar_type = type_.underlying_float if isinstance(type_, types.Complex) else type_
        for suffix in ("_real", "_imag") if is_complex else ("",):
            if isinstance(scalar_type, types.CPointer):
                yield ExportedArgument(name, "void *", str(type_), component, 8, "p")
            else:
                c_type, kind = (
                    C_TYPES.get(scalar_type.name, f"{scalar_type}_t"),
                    "i" if scalar_type.name.startswith("int") else "u",
                )
                yield ExportedArgument(
                    name + suffix,
                    f"{c_type} ",
                    str(scalar_type),
                    component,
                    getattr(scalar_type, "bitwidth", 8) // 8,
                    kind,
                )
            component += 1


class ExportedKernel:
    """A kernel's specialisations for each target: the default, the generic, and then the variants of `tuned_overload`.
    The best target is first."""

    def __init__(
        self, name: str, overload: CompiledOverload, capabilities: list[int], tuned_overload: CompiledOverload
    ) -> None:
        if not name.isascii():
            raise ValueError(f"{name} is not a C identifier: export it under another name")
        self.name, self.settings = name, overload._settings
        self.arguments = list(_list_arguments(overload))
        newest_first = sorted(set(capabilities), reverse=True)
        targets = [("KL_INPUT_CUBIN", _core.OUTPUT_IMAGE, capability) for capability in newest_first]
        if not overload._links:
            # The driver compiles the PTX for any newer GPU.
            targets += [("KL_INPUT_PTX", _core.OUTPUT_PTX, capability) for capability in newest_first[-1:]]
            targets += [("KL_INPUT_SOURCE", _core.OUTPUT_IMAGE, 0)]
        if not targets:
            raise ValueError(f"{name} links other code, so it can be exported only for a GPU: give --arch")
        self.specialisations: list[dict[str, Any]] = []
        for kind, output_kind, capability in targets:
            pair = [
                overload._export_specialisation(output_kind, capability, each) for each in (self.settings["opt"], False)
            ]
            variants = tuned_overload._export_variants(output_kind, capability)
            self.specialisations += [each | {"kind": kind, "capability": capability} for each in pair + variants]
            self.variant_count = len(variants)

    def format_prototype(self) -> str:
        parameters = "".join(f", {argument.c_type}arg_{argument.name}" for argument in self.arguments)
        return f"kl_status launch_{self.name}(kl_stream *stream, const kl_launch_shape *shape{parameters})"


def _format_string(text: bytes | None) -> str:
    if text is None:
        return "NULL"
    return '"' + re.sub(rb"[^\w .,:{}()<>=+-]", lambda match: b"\\%03o" % match[0][0], text).decode() + '"'


def _format_table(c_type: str, name: str, rows: Iterable[str]) -> str:
    """C has no empty arrays, so one extra row is declared."""
    items = [f"    {{{row}}},\n" for row in rows]
    return f"static const {c_type} {name}[{len(items) + 1}]" + (f" = {{\n{''.join(items)}}};" if items else " = {{0}};")


def _format_integer(value: int) -> str:
    return "INT64_MIN" if value < -INT64_MAX else str(value)


def _generate_tables(kernel: ExportedKernel, prefix: str, specialisation: dict[str, Any]) -> Iterator[str]:
    """The code, parameters, raise sites and guards of one specialisation."""
    code = specialisation["code"] + b"\0"
    lines = (",".join(map(str, code[start : start + 32])) for start in range(0, len(code), 32))
    yield f"static const unsigned char {prefix}_code[] = {{\n" + ",\n".join(lines) + "};"
    rows = [f"{component}, {offset}" for component, offset in specialisation["parameters"]]
    yield _format_table("kl_export_parameter", f"{prefix}_parameters", rows)
    sites = [
        (b"%s: %s" % (name, text), file and b"%s, line %d" % (os.path.basename(file), line))
        for name, text, file, line in specialisation["sites"]
    ]
    rows = [f"{_format_string(text)}, {_format_string(location)}, 0" for text, location in sites]
    yield _format_table("kl_raise_site", f"{prefix}_sites", rows)
    rows = [", ".join(map(_format_integer, guard)) for guard in _list_guards(kernel, specialisation)]
    yield _format_table("kl_export_limit", f"{prefix}_guards", rows)
    rows = []
    for index, (constant, terms) in enumerate(specialisation["relations"]):
        term_rows = [f"{coefficient}, {degree}, {{{x}, {y}, {z}}}" for coefficient, degree, x, y, z in terms]
        yield _format_table("kl_export_term", f"{prefix}_terms{index}", term_rows)
        rows.append(f"{_format_integer(constant)}, {len(terms)}, {prefix}_terms{index}")
    yield _format_table("kl_export_relation", f"{prefix}_relations", rows)


def _list_guards(kernel: ExportedKernel, specialisation: dict[str, Any]) -> list[tuple[int, ...]]:
    """Each is (operand, low, high, zero bits). The operands are the components, then the dimensions of the launch,
    then the number of bytes that each argument spans."""
    components = specialisation["components"]
    max_spans = [components[argument.component][1] for argument in kernel.arguments]
    operands = enumerate(max_spans, len(components) + GEOMETRY_OPERAND_COUNT)
    return [*specialisation["guards"], *((operand, 0, span, 0) for operand, span in operands if span < INT64_MAX)]


def _format_specialisation_row(kernel: ExportedKernel, prefix: str, specialisation: dict[str, Any]) -> str:
    max_threads = options.read_launch_bounds(kernel.settings.get("launch_bounds"))[0]
    names = f'"{specialisation["symbol"]}", "{kernel.name}"'
    spec = f"{names}, {specialisation['cooperative']}, {len(specialisation['sites'])}, {prefix}_sites, {max_threads}"
    code = f"{prefix}_code, {len(specialisation['code'])}"
    return (
        f"{specialisation['kind']}, {specialisation['capability']}, {code}, {{{spec}}},\n"
        f"     {len(specialisation['parameters'])}, {prefix}_parameters, {specialisation['parameters_size']}, "
        f"{len(_list_guards(kernel, specialisation))}, {prefix}_guards"
    )


def _format_argument_row(kernel: ExportedKernel, argument: ExportedArgument) -> str:
    written = max(specialisation["components"][argument.component][0] for specialisation in kernel.specialisations)
    return f"\"{argument.name}\", {argument.ndim}, {argument.size}, {argument.alignment}, '{argument.kind}', {written}"


def _generate_definition(kernel_index: int, kernel: ExportedKernel) -> Iterator[str]:
    prefix, rows, relation_rows = f"kernel{kernel_index}", [], []
    for index, specialisation in enumerate(kernel.specialisations):
        table_prefix = f"{prefix}_specialisation{index}"
        yield from _generate_tables(kernel, table_prefix, specialisation)
        rows.append(_format_specialisation_row(kernel, table_prefix, specialisation))
        relation_rows.append(f"{len(specialisation['relations'])}, {table_prefix}_relations")
    yield _format_table("kl_export_form", f"{prefix}_specialisations", rows)
    yield _format_table("kl_export_relations", f"{prefix}_relations", relation_rows)
    geometry_rows = [
        ", ".join("{{{}, {}, {}}}".format(*sizes) for sizes in each["geometry"]) for each in kernel.specialisations
    ]
    yield _format_table("kl_export_geometry", f"{prefix}_geometries", geometry_rows)
    argument_rows = [_format_argument_row(kernel, argument) for argument in kernel.arguments]
    yield _format_table("kl_export_argument", f"{prefix}_arguments", argument_rows)
    stage_count, steps, fixed_size_step, block_size_step = kernel.specialisations[0]["plan"]
    step_rows = [
        f"'{operation}', {_format_integer(left)}, {right}, {_format_string(message)}"
        for operation, left, right, message in steps
    ]
    yield _format_table("kl_export_step", f"{prefix}_steps", step_rows)
    component_count = len(kernel.specialisations[0]["components"])
    carveout = options.read_carveout(kernel.settings.get("shared_memory_carveout"))
    values = "".join(f"{'&' * (argument.ndim < 0)}arg_{argument.name}, " for argument in kernel.arguments)
    yield f"""
{kernel.format_prototype()} {{
    static kl_export_v5 kernel = {{{{{{{{{VERSION}, "{kernel.name}", {len(kernel.arguments)}, {prefix}_arguments,
        {component_count}, {len(rows)}, {prefix}_specialisations, {-1 if carveout is None else carveout}, NULL}},
        {prefix}_relations}}, {kernel.variant_count}, {prefix}_geometries}},
        {{{stage_count}, {len(steps)}, {prefix}_steps, {fixed_size_step}, {block_size_step}}}}};
    const void *arguments[] = {{{values}NULL}};
    return kl_export_launch(&kernel.base.base.base, stream, shape, arguments);
}}
"""


def generate_source(name: str, kernels: list[ExportedKernel]) -> str:
    version_check = f'#if KL_EXPORT_VERSION < {VERSION}\n#error "These kernels need a newer Kernlet."\n#endif\n'
    definitions = (part for index, kernel in enumerate(kernels) for part in _generate_definition(index, kernel))
    return "\n".join([NOTICE, f'#include "{name}.h"\n', version_check, *definitions])


def _format_declaration(kernel: ExportedKernel) -> str:
    lines = [f" *   {argument.name}: {_sanitise_comment(argument.description)}\n" for argument in kernel.arguments]
    summary = f"Queues {kernel.name} on the stream's device, as kl_launch does."
    return f"/* {summary}\n{''.join(lines)} */\n{kernel.format_prototype()};\n"


def _sanitise_comment(text: str) -> str:
    """Replaces characters that are unsafe in a C comment. A record's type contains the user's field names."""
    return re.sub(r"[^\w ,;=()\[\]]", "_", text, flags=re.ASCII)


def generate_header(name: str, kernels: list[ExportedKernel]) -> str:
    include_guard = re.sub(r"\W", "_", f"KERNLET_EXPORTED_{name}_H").upper()
    opening = f"#ifndef {include_guard}\n#define {include_guard}\n\n"
    opening += '#include <kernlet.h>\n\n#ifdef __cplusplus\nextern "C" {\n#endif\n'
    return "\n".join([NOTICE, opening, *map(_format_declaration, kernels), "#ifdef __cplusplus\n}\n#endif\n#endif\n"])
