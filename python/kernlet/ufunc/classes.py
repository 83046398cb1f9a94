"""Ufuncs, gufuncs and reductions as objects. The extension handles calls, and calls back only for a new loop."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from kernlet import _core, errors, types
from kernlet._jit.options import check_option_values, get_inherited_options
from kernlet.cuda.dispatcher import jit
from kernlet.ufunc import algebra, overrides
from kernlet.ufunc.loops import Loop

# For each argument: its dtype, its shape, and whether it is on a device.
ArgumentDescriptions = Sequence[tuple[np.dtype[Any] | None, tuple[int, ...], bool]]

_PICKLE_VERSION = 1


class _UfuncBase(_core.Ufunc):
    """``settings`` are the constructor's arguments after the function, which a pickle keeps."""

    __name__: str
    signature: str | None = None

    def _initialise(
        self,
        function: Any,
        settings: tuple[Any, ...],
        options: dict[str, Any],
        argument_count: int | None = None,
        **core_options: Any,
    ) -> None:
        check_option_values(options)
        self._inherited_options = get_inherited_options(function)
        options = self._inherited_options | options
        function = getattr(function, "py_func", function)
        if not hasattr(function, "__code__"):
            raise TypeError(f"a ufunc is made from a Python function, not from {function!r}")
        functools.update_wrapper(self, function, updated=())
        code = function.__code__
        names = code.co_varnames[: code.co_argcount]
        if argument_count is not None:
            names = (*names, *(f"argument {i}" for i in range(len(names), argument_count)))[:argument_count]
        _core.Ufunc.__init__(self, function.__name__, names, **core_options)
        self._function, self._settings, self._options, self._names = function, settings, options, names
        self._loops: list[Loop] = []
        self._is_on_host = core_options["on_host"]

    def _add_loop(self, parameters: Sequence[types.Type], result: types.Type | None) -> Loop:
        loop = Loop(self._function, self._options, parameters, result)
        self._loops.append(loop)
        return loop

    @property
    def types(self) -> list[str]:
        """Each loop so far, in NumPy's type codes, such as "ff->f"."""
        codes = ("".join(dtype.char for dtype in loop.describe()[0]) for loop in self._loops)
        return [f"{code[: self.nin]}->{code[self.nin :]}" for code in codes]

    @property
    def nout(self) -> int:
        """The number of outputs. Without signatures, a ufunc of scalars reports 1 until its first call."""
        if self._core_ndims:
            return len(self._core_ndims) - self.nin
        return len(self._loops[0].outputs) if self._loops else 1

    def _override_call(self, *arguments: Any, **keywords: Any) -> Any:
        if len(arguments) > self.nin and keywords.setdefault("out", outputs := arguments[self.nin :]) is not outputs:
            raise ValueError("cannot specify argument 'out' as both positional and keyword")
        return overrides.call_overrides(self, "__call__", arguments[: self.nin], keywords)

    def _override_reduce(self, *arguments: Any, **keywords: Any) -> Any:
        second, third = ("axis", "stream") if self._is_on_host else ("stream", "axis")
        keywords.update(zip(("array", second, third, "out", "keepdims", "initial"), arguments))
        return overrides.call_overrides(self, "reduce", (keywords.pop("array"),), keywords)

    def _raise_no_matching_loop(self, arguments: ArgumentDescriptions) -> Loop:
        lines = [f"No matching version of {self.__name__} for"]
        lines += [f"    {name}: {dtype}, shape {shape}" for name, (dtype, shape, _) in zip(self._names, arguments)]
        lines.append("It takes these types, and arrays that cast to them safely:")
        lines += [f"    ({', '.join(map(str, loop.describe()[0][: self.nin]))})" for loop in self._loops]
        lines.append("Add a signature, or convert the arguments.")
        if any(on_device for _, _, on_device in arguments):
            lines[-1] += (
                " A call does not support .astype() as an implicit step, so apply it to the device array first."
            )
        raise TypeError("\n".join(lines))

    def _find_reduction_order(self, dtype: np.dtype[Any]) -> int:
        return algebra.find_reduction_order(self._function, dtype)

    def _convert(self, target: Any, source: Any, stream: Any) -> None:
        get_conversion_ufunc()(source, out=target, stream=stream)

    def __reduce__(self) -> tuple[Any, ...]:
        from kernlet.pickling import SeparatePickle

        # Wrap the function in a dispatcher, which pickles it by value.
        function = SeparatePickle(jit(self._function, device=True, **self._inherited_options))
        return _unpickle, (_PICKLE_VERSION, type(self), function, self._settings)

    def __repr__(self) -> str:
        return f"<kernlet.{type(self).__name__} {self.__name__!r}>"


def _unpickle(version: int, cls: Callable[..., _UfuncBase], function: Any, settings: tuple[Any, ...]) -> _UfuncBase:
    if version != _PICKLE_VERSION:
        raise ValueError(f"this ufunc was pickled in format {version}, and this Kernlet reads {_PICKLE_VERSION}")
    return cls(function, *settings)


def _runs_on_host(target: str) -> bool:
    if target not in ("cuda", "cpu", "parallel"):
        raise ValueError(f"Unsupported target: {target!r}. It is 'cuda', 'cpu' or 'parallel'.")
    return target != "cuda"


def _make_kernel_options(options: dict[str, Any], on_host: bool) -> dict[str, Any]:
    # Like njit, and NumPy, a ufunc for the host rounds each product unless fastmath allows otherwise.
    return options | {"unfused": True} if on_host else options


class Ufunc(_UfuncBase):
    """A function of scalars, applied to arrays elementwise: ``ufunc(*inputs, out=None, stream=0)``."""

    def __init__(
        self, function: Any, signatures: Sequence[Any], target: str, identity: Any, options: dict[str, Any]
    ) -> None:
        parsed = [types.signature(result, *args) for args, result in map(types.normalize_signature, signatures)]
        on_host = _runs_on_host(target)
        if isinstance(identity, str) and identity != "reorderable":
            raise ValueError(f"identity must be a number, 'reorderable' or None, got {identity!r}")
        self.identity = None if identity == "reorderable" else identity
        self._initialise(
            function,
            (parsed, target, identity, options),
            _make_kernel_options(options, on_host),
            len(parsed[0].args) if parsed else None,
            identity=self.identity,
            on_host=on_host,
            reorderable=identity is not None,
        )
        # These let a kernel call it, on scalars.
        self.py_func, self.declared_signatures = self._function, parsed
        self.targetoptions = jit(function, device=True, **options).targetoptions
        for signature in parsed:
            if len(signature.args) != self.nin or any(isinstance(type_, types.Array) for type_ in signature.args):
                raise TypeError(f"each signature of {self.__name__} must take {self.nin} scalars, unlike {signature}")
            self._declare(self._add_loop(signature.args, signature.return_type))

    def _add_loop(self, parameters: Sequence[types.Type], result: types.Type | None) -> Loop:
        loop = super()._add_loop(parameters, result)
        if not loop.outputs or any(isinstance(type_, types.Array | types.Optional) for type_ in loop.outputs):
            self._loops.remove(loop)
            raise errors.TypingError(f"{self.__name__} must return a scalar or a tuple of them, not {loop.result}")
        return loop

    def _infer_loop(self, arguments: ArgumentDescriptions) -> Loop:
        return self._add_loop([types.from_dtype(dtype) for dtype, _, _ in arguments], None)


@functools.cache
def get_conversion_ufunc() -> Ufunc:
    return Ufunc(lambda value: value, (), "cuda", None, {})


def _make_input_mask(function: Any, inputs: Sequence[int | str], layout: str) -> int:
    """A bit for each of a gufunc's inputs that ``writable_args`` lists, by name or by position."""
    code = getattr(getattr(function, "py_func", function), "__code__", None)
    names = code.co_varnames[: code.co_argcount] if code else ()
    positions: set[Any] = {names.index(entry) if entry in names else entry for entry in inputs}
    if unknown := positions - set(range(layout.count("("))):
        raise ValueError(f"writable_args lists {list(unknown)}, which the function does not have as parameters")
    return sum(1 << int(position) for position in positions)


class GUFunc(_UfuncBase):
    """A function of small arrays, applied along their outer dimensions: ``gufunc(*inputs, out=None, stream=0)``."""

    def __init__(
        self, function: Any, signatures: Sequence[Any], layout: str, target: str, options: dict[str, Any]
    ) -> None:
        parsed = [types.signature(result, *args) for args, result in map(types.normalize_signature, signatures)]
        on_host = _runs_on_host(target)
        self.signature = layout
        jit_options = dict(options)
        writable_inputs = _make_input_mask(function, jit_options.pop("writable_args", None) or (), layout)
        self._initialise(
            function,
            (parsed, layout, target, options),
            _make_kernel_options(jit_options, on_host),
            layout.count("("),
            identity=None,
            on_host=on_host,
            reorderable=False,
            signature=layout,
            writable_inputs=writable_inputs,
        )
        for signature in parsed:
            self._check_signature(signature)
            parameters = [
                type_.copy(layout="A") if isinstance(type_, types.Array) and type_.layout == "F" else type_
                for type_ in signature.args
            ]
            self._declare(self._add_loop(parameters, types.void))

    def _check_signature(self, signature: types.Signature) -> None:
        if signature.return_type not in (None, types.void):
            raise TypeError(
                f"guvectorized functions cannot return values: "
                f"{signature} specifies {signature.return_type} return type"
            )
        if len(signature.args) != len(self._core_ndims):
            raise TypeError(f"{signature} has {len(signature.args)} arguments, unlike {self.signature!r}")
        for index, (parameter, ndim) in enumerate(zip(signature.args, self._core_ndims)):
            allowed_ndims = [ndim] if ndim else [0, 1] if index < self.nin else [1]
            if getattr(parameter, "ndim", 0) not in allowed_ndims:
                raise TypeError(
                    f"by {self.signature!r}, {self._names[index]!r} is a {allowed_ndims[-1]}D array, "
                    f"so it cannot be {parameter}"
                )

    def _infer_loop(self, arguments: ArgumentDescriptions) -> Loop:
        if any(dtype is None for dtype, _, _ in arguments):
            raise TypeError(
                f"{self.__name__} has no signatures that give the types of its outputs, so pass the outputs"
            )
        parameters = []
        for index, ((dtype, _, _), ndim) in enumerate(zip(arguments, self._core_ndims)):
            element_type = types.from_dtype(dtype)
            parameters.append(types.Array(element_type, ndim or 1, "A") if ndim or index >= self.nin else element_type)
        return self._add_loop(parameters, types.void)


class Reduce(_UfuncBase):
    """Combines all the elements of an array by a binary function.

    ``reduction(arr, size=None, res=None, init=None, stream=0)`` takes the first ``size`` elements, after ``init`` if
    that is given. It returns the result; or, given an array ``res``, queues a store to ``res[0]`` and returns None.
    """

    def __init__(self, functor: Any) -> None:
        self._initialise(functor, (), {}, 2, identity=None, on_host=False, reorderable=False, is_full_reduction=True)

    def _get_empty_result(self, dtype: np.dtype[Any]) -> int:
        if not algebra.is_zero_identity(self._function, dtype):
            raise ValueError(
                f"the array is empty, and 0 is not known to be the identity of {self.__name__}: pass 'init'"
            )
        return 0

    def _infer_loop(self, arguments: ArgumentDescriptions) -> Loop:
        element_type = types.from_dtype(arguments[0][0])
        return self._add_loop((element_type, element_type), element_type)
