"""``kernlet export``: writes kernels as a C source and a header, for a program that has libkernlet but no Python."""

import argparse
import ast
import importlib
import os
import re
import sys
import time
from pathlib import Path
from typing import Any

from kernlet import _core, errors, types
from kernlet._jit.compiled import CompiledOverload
from kernlet._jit.signature_template import Request, SignatureTemplate
from kernlet.cli.c_files import ExportedKernel, generate_header, generate_source
from kernlet.cuda.dispatcher import CUDADispatcher
from kernlet.dispatcher import get_parameter_names

TUNING_TIMEOUT_SECONDS = 20


def _parse_architecture(text: str) -> int:
    if not re.fullmatch(r"sm_[1-9]\d\d?", text):
        raise argparse.ArgumentTypeError(f"{text!r} is not an architecture such as sm_90")
    return int(text[3:])


def _parse_constant(text: str) -> tuple[str, Any]:
    name, _, value = text.partition("=")
    try:
        return name, ast.literal_eval(value)
    except (ValueError, SyntaxError):
        raise argparse.ArgumentTypeError(f"{text!r} is not a name and a Python literal, such as size=16") from None


def _make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("kernlet export", description="Writes kernels as C, for a program without Python.")
    parser.add_argument("kernels", nargs="+", metavar="MODULE:KERNEL")
    parser.add_argument(
        "--signature", action="append", help="one for all the kernels, or one for each; by default, their own"
    )
    parser.add_argument(
        "--arch",
        action="append",
        type=_parse_architecture,
        help="a GPU, such as sm_90; may be repeated. By default, this machine's",
    )
    parser.add_argument(
        "--constant",
        action="append",
        type=_parse_constant,
        default=[],
        metavar="NAME=VALUE",
        help="compiles this value in for the parameter NAME, such as a cuda.Constant; may be repeated",
    )
    parser.add_argument(
        "--tune",
        metavar="MODULE:FUNCTION",
        help="a function that launches the kernels as the program will; the variants that it leads to are exported too",
    )
    parser.add_argument("--name", help="the base name of the two files; by default, that of the first module")
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="DIRECTORY")
    return parser


def _make_request(kernel: CUDADispatcher, signature: str | None, constants: dict[str, Any]) -> Request:
    if signature is None and kernel._templates:
        template = kernel._templates[0]
    else:
        template = SignatureTemplate.from_signature(signature or kernel.declared_signatures[0], 0)
    mask, values = kernel._constant_mask, list(template.fixed_values)
    for index, name in enumerate(get_parameter_names(kernel.py_func)[: len(values)]):
        if name in constants:
            mask, values[index] = mask | 1 << index, constants[name]
        elif mask >> index & 1 and values[index] is None:
            raise ValueError(f"parameter '{name}' of {kernel.__name__} is a constant: give --constant {name}=VALUE")
    try:
        return template.make_request(mask, tuple(values))
    except (TypeError, OverflowError) as error:
        raise ValueError(f"a constant of {kernel.__name__} is invalid: {error}") from None


def _import_object(reference: str) -> Any:
    module, _, name = reference.partition(":")
    return getattr(importlib.import_module(module), name, None)


def _load_kernel(reference: str, signature: str | None, constants: dict[str, Any]) -> tuple[str, CompiledOverload]:
    kernel: object = _import_object(reference)
    name = reference.partition(":")[2]
    if not isinstance(kernel, CUDADispatcher) or kernel.targetoptions["device"]:
        raise ValueError(f"{reference} is not a kernel; name one as MODULE:KERNEL")
    if signature is None and len(kernel.declared_signatures) != 1:
        raise ValueError(f"{reference} needs --signature")
    overload = kernel._retry_with_required_constants(
        lambda: CompiledOverload(kernel, *_make_request(kernel, signature, constants), _core.CONVENTION_KERNEL)
    )
    if overload._links_with_callbacks:
        raise ValueError(f"{reference} cannot be exported: its linked code has a setup_callback or a teardown_callback")
    return name, overload


def _find_launched_overload(reference: str, exported: CompiledOverload) -> CompiledOverload:
    if types._get_static_type() in exported.argument_types:
        raise ValueError(f"{reference} has a constant parameter, which --tune does not support")
    kernel: CUDADispatcher = _import_object(reference)
    for launched in kernel.overloads.values():
        if launched.argument_types == exported.argument_types:
            return launched
    raise ValueError(f"the function of --tune did not launch {reference} with the signature that is exported")


def _tune_overloads(
    workload_reference: str, references: list[str], exported: list[CompiledOverload]
) -> list[CompiledOverload]:
    """Returns the launched overload for each exported one, once its tuning has ended."""
    from kernlet import cuda

    workload, deadline = _import_object(workload_reference), time.monotonic() + TUNING_TIMEOUT_SECONDS
    if not callable(workload):
        raise ValueError(f"{workload_reference} is not a function; name one as MODULE:FUNCTION")
    while True:
        workload()
        cuda.synchronize()
        launched = list(map(_find_launched_overload, references, exported))
        is_tuning = any(info["is_tuning"] for overload in launched for info in overload._describe_kernels())
        if not is_tuning or time.monotonic() > deadline:
            return launched


def _get_local_capabilities() -> list[int]:
    from kernlet import cuda

    if os.environ.get("KERNLET_DEVICE") == "cpu" or not cuda.is_available():
        print("No --arch was given, and no GPU is in use: exporting for the CPU alone.", file=sys.stderr)
        return []
    major, minor = cuda.get_current_device().compute_capability
    return [10 * major + minor]


def main(arguments: list[str]) -> int:
    parser = _make_parser()
    options = parser.parse_args(arguments)
    signatures = options.signature or [None]
    if len(signatures) not in (1, len(options.kernels)):
        parser.error("give one --signature, or one for each kernel")
    name = options.name or options.kernels[0].partition(":")[0].rpartition(".")[2]
    if not re.fullmatch(r"[\w.-]+", name, re.ASCII):
        parser.error(f"{name!r} is not a plain file name: give another with --name")
    sys.path.insert(0, os.getcwd())
    try:
        capabilities = options.arch or _get_local_capabilities()
        pairs = zip(options.kernels, signatures * len(options.kernels))
        constants = dict(options.constant)
        overloads = [_load_kernel(reference, signature, constants) for reference, signature in pairs]
        for _, overload in overloads:
            for parameter in get_parameter_names(overload.py_func)[: len(overload.argument_types)]:
                constants.pop(parameter, None)
        if constants:
            raise ValueError(f"no signature has a parameter for --constant {', '.join(constants)}")
        tuned = [overload for _, overload in overloads]
        if options.tune:
            tuned = _tune_overloads(options.tune, options.kernels, tuned)
        kernels = [ExportedKernel(*named, capabilities, each) for named, each in zip(overloads, tuned)]
        if len({kernel.name for kernel in kernels}) < len(kernels):
            raise ValueError("two of the kernels have the same name")
        options.output.mkdir(parents=True, exist_ok=True)
        for suffix, text in (("h", generate_header(name, kernels)), ("c", generate_source(name, kernels))):
            (options.output / f"{name}.{suffix}").write_text(text)
            print(options.output / f"{name}.{suffix}")
    except (
        ValueError,
        ImportError,
        OSError,
        errors.NumbaError,
        errors.NvrtcError,
        errors.LinkerError,
        errors.CCSupportError,
    ) as error:
        print(f"kernlet export: {error}", file=sys.stderr)
        return 1
    return 0
