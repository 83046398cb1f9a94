"""Arrays and records that track each byte, to detect data races and reads of uninitialised memory."""

import itertools
from collections import defaultdict

import numpy as np

from oracle.reference.arithmetic import check_float_array, convert_value, require

REDUCTIONS = {"sum", "prod", "mean", "dot", "median"}
PRODUCTS = {"dot", "cross"}


class AccessLog(defaultdict):
    """A bit mask of the bytes that a thread accessed, by (allocation, kind). A kind is "read", "write" or an atomic."""

    def __init__(self):
        super().__init__(int)

    def merge(self, other):
        for key, mask in other.items():
            self[key] |= mask


def merge_concurrent_logs(logs):
    """Returns the union of `logs`, after checking that no two of them race."""
    merged, kinds = AccessLog(), set()
    for log in logs:
        for (allocation, kind), mask in log.items():
            for other_kind in kinds:
                if kind != other_kind or kind == "write":
                    require(not mask & merged.get((allocation, other_kind), 0), "a data race")
        merged.merge(log)
        kinds.update(kind for _, kind in log)
    return merged


class Memory:
    def __init__(self):
        self.log = AccessLog()  # That of the running thread.

    def track(self, array, is_initialised=True):
        return TrackedArray(array, Allocation(self, array, is_initialised))


def get_address(array):
    return array.__array_interface__["data"][0]


class Allocation:
    def __init__(self, memory, array, is_initialised):
        self.memory = memory
        self.array = array
        self.address = get_address(array)
        self.written_mask = 0
        self.uninitialised_mask = 0 if is_initialised else (1 << array.nbytes) - 1

    def record_access(self, view, kind):
        if not view.size:
            return
        mask, offset = (1 << view.itemsize) - 1, get_address(view) - self.address
        for extent, stride in zip(view.shape, view.strides):
            offset += min(0, stride * (extent - 1))
            row_mask = mask
            for index in range(1, extent):
                mask |= row_mask << index * abs(stride)
        mask <<= offset
        if kind != "read":
            self.written_mask |= mask
        if kind == "write":
            self.uninitialised_mask &= ~mask
        require(not mask & self.uninitialised_mask, "uninitialised memory is read")
        self.memory.log[self, kind] |= mask

    def find_unwritten_elements(self):
        size = self.array.itemsize
        masks = (self.written_mask >> index * size & (1 << size) - 1 for index in range(self.array.size))
        return np.array([not mask for mask in masks], bool).reshape(self.array.shape)


def read_value(value):
    """Returns a copy of a tracked array's contents, or any other value as it is."""
    if not isinstance(value, TrackedArray):
        return value
    value.allocation.record_access(value.array, "read")
    return value.array.copy()


class TrackedArray(np.lib.mixins.NDArrayOperatorsMixin):
    """A NumPy array with fields as attributes. A record is an array with no axes."""

    __slots__ = ("array", "allocation")

    def __init__(self, array, allocation):
        object.__setattr__(self, "array", array)
        object.__setattr__(self, "allocation", allocation)

    def select_view(self, index):
        if isinstance(index, str):
            return self.array[index]
        return self.array[(*index, ...) if isinstance(index, tuple) else (index, ...)]

    def __getitem__(self, index):
        view = self.select_view(index)
        if view.ndim or view.dtype.names:
            return TrackedArray(view, self.allocation)
        self.allocation.record_access(view, "read")
        return view[()]

    def __setitem__(self, index, value):
        view = self.select_view(index)
        view[...] = convert_value(read_value(value), view.dtype)
        self.allocation.record_access(view, "write")

    def __imatmul__(self, operand):
        return operand.__rmatmul__(self)

    def __len__(self):
        return len(self.array)

    def __iter__(self):
        return map(self.__getitem__, range(len(self)))

    @property
    def flat(self):
        return map(self.__getitem__, itertools.product(*map(range, self.array.shape)))

    def fill(self, value):
        self[:] = value

    def sort(self):
        self[:] = np.sort(read_value(self))

    def astype(self, dtype):
        return self.allocation.memory.track(convert_value(read_value(self), np.dtype(dtype)))

    def __setattr__(self, name, value):
        self[name] = value

    def __getattr__(self, name):
        if name in (self.array.dtype.names or ()):
            return self[name]
        attribute = getattr(self.array, name)
        if callable(attribute):
            return lambda *arguments, **keywords: self.track_result(name, attribute(*arguments, **keywords))
        return self.track_result(name, attribute) if isinstance(attribute, np.ndarray) else attribute

    def track_result(self, function_name, result):
        """A result is either a view, or was computed from all the elements."""
        if isinstance(result, np.ndarray) and (not result.size or np.may_share_memory(result, self.allocation.array)):
            return TrackedArray(result, self.allocation)
        values = read_value(self)
        if function_name in REDUCTIONS and values.dtype.kind in "fc":
            check_float_array(values)
        return self.allocation.memory.track(result) if isinstance(result, np.ndarray) else result

    def __array_function__(self, function, types, arguments, keywords):
        operands = [read_value(each) for each in arguments]
        require(function is not np.median or operands[0].size, "the median of an empty array is NaN")
        result = function(*operands, **keywords)
        if function.__name__ in PRODUCTS and result.dtype.kind in "fc":
            check_float_array(np.multiply.outer(*operands))
        if function is np.median:
            check_float_array(np.asarray(operands[0], np.float64))
            check_float_array(np.asarray(result))
        return self.track_result(function.__name__, result)

    def __array_ufunc__(self, ufunc, method, *inputs, out=None):
        require(method == "__call__", "a ufunc's method is called")
        [target], operands = out or [None], [read_value(each) for each in inputs]
        result = ufunc(*operands, out=np.empty_like(target.array) if out else None)
        if result.dtype.kind in "fc":
            wide_operands = [np.asarray(operand, np.result_type(result, np.float64)) for operand in operands]
            require((ufunc(*wide_operands) == result).all(), "a ufunc's result is not exact")
            for values in *wide_operands, result:
                check_float_array(values)
        if not out:
            return self.allocation.memory.track(result)
        # With `out`, types are Numba's, in which an integer operand does not widen a float32 one.
        if float_operands := [operand for operand in operands if np.asarray(operand).dtype.kind in "fc"]:
            numba_result = ufunc(*operands, dtype=np.result_type(*float_operands))
            require((numba_result == result).all(), "a ufunc's result is not exact in Numba's type")
        target[:] = result
        return target
