"""Executes a program's source with checked operators, and classifies what it raises."""

import ast
import collections
import dataclasses
import functools
import math
import operator
import re
import traceback
import types

import numpy as np

from oracle.program import Outcome, convert_result
from oracle.reference.arithmetic import DIVISIONS, INTEGER_TYPES, InvalidRun, apply_cast, apply_operator, require
from oracle.reference.memory import Memory, TrackedArray
from oracle.reference.threads import Cuda

FILE_NAME = "<reference>"
MAX_STEP_COUNT = 4000  # Loop iterations and calls, in all threads of a case.
OPERATOR_NAMES = {"Add": "add", "Sub": "sub", "Mult": "mul", "Div": "truediv", "FloorDiv": "floordiv", "Mod": "mod"}
OPERATOR_NAMES |= {"Pow": "pow", "LShift": "lshift", "RShift": "rshift", "BitAnd": "and_", "BitOr": "or_"}
OPERATOR_NAMES |= {"BitXor": "xor", "USub": "neg", "Invert": "invert"}
ARRAY_CONSTRUCTORS = {"np.array", "np.zeros", "np.ones"}
CAST_PATTERN = re.compile(r"int|np\.(u?int|float|complex)\d+")
# The exceptions that compiled code must raise too. Any other makes the run invalid.
SPECIFIED_EXCEPTIONS = re.compile(
    r"\w+: '?generated|IndexError: index \S+ is out of bounds for axis"
    r"|IndexError: (string )?index out of range|ValueError: .*not aligned"
    r"|ValueError: .*(argument is empty|broadcast|zero-size array|empty sequence|must not be zero|step cannot be zero)"
)
# The uses of an unassigned variable that must raise: a return to the host, and a store or dereference.
SPECIFIED_UNBOUND_USES = re.compile(r"return \w+|out\[[\w, ]+\] = \w+(\[0\]|\.\w+)?")


def multiply_all(values):
    """`math.prod`, which discards a run that overflows."""
    return functools.reduce(functools.partial(apply_operator, operator.mul), values, 1)


def apply_rounding(function, value):
    """A kernel keeps the result as a float, and raises OverflowError if arithmetic on it may be inexact."""
    limit = 2**51 if isinstance(value, np.float64) else 2**22
    require(isinstance(value, INTEGER_TYPES) or abs(value) < limit, "arithmetic on a rounded float may be inexact")
    return function(value)


CHECKED_ROUNDING = {name: functools.partial(apply_rounding, vars(math)[name]) for name in ("floor", "ceil", "trunc")}
CHECKED_MATH = types.SimpleNamespace(**vars(math) | CHECKED_ROUNDING | {"prod": multiply_all})


class Instrumenter(ast.NodeTransformer):
    """Replaces operators and casts with calls of their checked versions, and counts loop iterations and calls."""

    def call_function(self, name, location, *arguments):
        return ast.copy_location(ast.Call(ast.Name(name, ast.Load()), list(arguments), []), location)

    def get_operator_name(self, node):
        return ast.Constant(OPERATOR_NAMES[type(node.op).__name__])

    def visit_BinOp(self, node):
        self.generic_visit(node)
        return self.call_function("_apply", node, self.get_operator_name(node), node.left, node.right)

    def visit_UnaryOp(self, node):
        self.generic_visit(node)
        if isinstance(node.op, ast.Not) or isinstance(node.operand, ast.Constant):
            return node
        return self.call_function("_apply", node, self.get_operator_name(node), node.operand)

    def visit_AugAssign(self, node):
        """The target must be evaluated once, so the right operand is wrapped in an object that applies the operator."""
        self.generic_visit(node)
        operand = self.call_function("_Operand", node, self.get_operator_name(node), node.value)
        return ast.copy_location(ast.AugAssign(node.target, ast.MatMult(), operand), node)

    def visit_Call(self, node):
        is_cast = isinstance(node.func, (ast.Name, ast.Attribute)) and CAST_PATTERN.fullmatch(ast.unparse(node.func))
        self.generic_visit(node)
        if ast.unparse(node.func) in ARRAY_CONSTRUCTORS:
            return self.call_function("_track", node, node)
        return self.call_function("_cast", node, node.func, *node.args) if is_cast else node

    def add_step_counter(self, node):
        self.generic_visit(node)
        node.body.insert(0, ast.copy_location(ast.Expr(self.call_function("_count_step", node)), node))
        return node

    visit_For = visit_While = visit_FunctionDef = add_step_counter


class Operand:
    """The right operand of an augmented assignment, which the Instrumenter has turned into `@=`."""

    __array_ufunc__ = None

    def __init__(self, apply, name, value):
        self.apply, self.name, self.value = apply, name, value

    def __rmatmul__(self, target):
        if isinstance(target, TrackedArray):
            return getattr(operator, "i" + self.name.rstrip("_"))(target, self.value)
        return self.apply(self.name, target, self.value)


class Reference:
    def __init__(self, program):
        self.program = program
        tree = ast.fix_missing_locations(Instrumenter().visit(ast.parse(program.source)))
        self.code = compile(tree, FILE_NAME, "exec")

    def apply(self, name, *operands):
        function = getattr(operator, name)
        if operands[0] is None or operands[-1] is None:
            raise TypeError("generated code uses None as a number")
        has_object = any(isinstance(each, TrackedArray) or dataclasses.is_dataclass(each) for each in operands)
        if has_object or isinstance(operands[0], tuple):
            return function(*operands)
        if function in DIVISIONS and operands[1] == 0:
            if not self.program.is_kernel:
                raise ZeroDivisionError("generated code divides by zero")
            is_integer = function is not operator.truediv and all(isinstance(each, INTEGER_TYPES) for each in operands)
            require(is_integer, "a float is divided by zero")
            return apply_operator(operator.mul, *operands)
        return apply_operator(function, *operands)

    def count_step(self):
        self.step_count += 1
        require(self.step_count <= MAX_STEP_COUNT, "too many steps")

    def check_exception(self, exception):
        """Returns the type name of an exception that compiled code must raise as well."""
        description = f"{type(exception).__name__}: {exception}"
        if isinstance(exception, UnboundLocalError):
            frame = traceback.extract_tb(exception.__traceback__)[-1]
            line = self.program.source.splitlines()[frame.lineno - 1].strip()
            require(frame.name == "entry" and SPECIFIED_UNBOUND_USES.fullmatch(line), description)
        elif isinstance(exception, InvalidRun):
            raise exception
        else:
            require(SPECIFIED_EXCEPTIONS.match(description), description)
        return type(exception).__name__

    def create_namespace(self, cuda):
        namespace = {"np": np, "math": CHECKED_MATH, "namedtuple": collections.namedtuple, "cuda": cuda}
        namespace |= dict.fromkeys(["device_function", "inlined_function"], lambda function: function)
        namespace |= {"_apply": self.apply, "_cast": apply_cast, "_count_step": self.count_step}
        namespace["_track"] = cuda.memory.track
        namespace["_Operand"] = functools.partial(Operand, self.apply)
        namespace["prange"] = lambda stop: cuda.prange(stop, namespace["out_buffer"].allocation)
        exec(self.code, namespace)
        return namespace

    def run(self, case):
        """Returns the expected Outcome of `case`, or raises InvalidRun."""
        self.step_count = 0
        cuda, results = Cuda(Memory()), []
        try:
            namespace = self.create_namespace(cuda)
            buffers = {name: eval(text, namespace) for name, text in case.buffers.items()}
            namespace |= buffers
            for name, value in namespace.items():
                if isinstance(value, np.ndarray):
                    namespace[name] = cuda.memory.track(value)
            entry, arguments = namespace["entry"], [eval(text, namespace) for text in case.arguments]
        except Exception as exception:
            raise InvalidRun(f"the arguments cannot be built: {exception!r}") from exception
        grid, block = case.launch or ((1, 1), (1, 1))
        has_barriers = "syncthreads" in self.program.source
        exceptions = cuda.launch(lambda: results.append(entry(*arguments)), grid, block, has_barriers)
        if not exceptions:
            return Outcome(buffers, convert_result(results[0]))
        names = frozenset(map(self.check_exception, exceptions))
        require(not cuda.prange_depth, "prange iterations after an exception are not checked")
        if math.prod(grid + block) > 1:
            return Outcome(exceptions=names)
        # A kernel that raises does not copy host arrays back.
        specified = {name: buffers[name] for name in (case.device_buffers if case.launch else buffers)}
        if "IndexError" not in names:
            return Outcome(specified, exceptions=names)
        # A default bounds check may raise early, so only the elements that are never written are specified.
        masks = {name: namespace[name].allocation.find_unwritten_elements() for name in specified}
        return Outcome(specified, exceptions=names, specified_elements=masks)
