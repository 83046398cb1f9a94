"""The registries of constructs, and the scope in which a construct is generated.

A construct is one function in `constructs/`, registered by one of three decorators:

- `@expression(types)`: `function(context, value_type)` returns the text of a value of that type.
- `@projection(types)`: `function(context, value_type)` returns a `Step` from a value of that type to a part or view of
  it. `Context.find` chains these, starting at a variable.
- `@statement()`: `function(context)` emits lines.

Each returns `NotImplemented` where it does not apply. A construct need only be well typed: the reference discards the
runs that overflow, round, race or read uninitialised memory.
"""

import contextlib
import itertools
from collections import defaultdict
from dataclasses import dataclass, field, replace

from oracle.value_types import can_merge, is_subtype

MAX_EXPRESSION_DEPTH = 3
MAX_PROJECTION_COUNT = 4
FIND_ATTEMPT_COUNT = 12
OUTPUT_SIZE = 4


@dataclass(frozen=True)
class Construct:
    function: object
    weight: float
    is_leaf: bool  # It ends recursion: it is chosen past the limits of budget and depth, and no program disables it.


# By (category, key). A key is a type, a class of types, or None for all types.
CONSTRUCTS = defaultdict(list)


def make_decorator(category):
    def configure(*keys, weight=1, is_leaf=False):
        def register(function):
            for key in keys or [None]:
                CONSTRUCTS[category, key].append(Construct(function, weight, is_leaf))
            return function

        return register

    return configure


expression, projection, statement = map(make_decorator, ("expression", "projection", "statement"))


@dataclass(frozen=True)
class Value:
    text: str
    type: object
    is_assignable: bool = False  # A variable that may be assigned again.
    is_element: bool = False  # A memory location that may be stored to.
    is_counter: bool = False  # A small integer that is likely to be a valid index.


@dataclass(frozen=True)
class Step:
    type: object
    render: object  # From the text of the whole to the text of the part. It is called only if the step is used.
    is_element: bool = False


class Module:
    """The state that all scopes of one program share."""

    def __init__(self, rng, dtypes, budget):
        self.rng = rng
        self.dtypes = dtypes  # Few, so that the types of variables often match.
        self.budget = budget  # How many more constructs other than leaves may be generated.
        self.local_extent = rng.choice([2, 3, 4, 4])
        self.lines = []
        self.globals = []
        self.functions = []
        self.last_root = None  # The variable of which a part was most recently selected.
        self._name_indices = itertools.count()
        self._weight_factors = {}
        self._disabled_fraction = rng.choice([0.1, 0.3, 0.6])

    def create_name(self, prefix):
        return f"{prefix}{next(self._name_indices)}"

    def _sample_weight_factor(self):
        return 0 if self.rng.random() < self._disabled_fraction else self.rng.choice([1, 1, 4])

    def get_weight(self, construct):
        """Each program disables some constructs and favours others, which makes rare combinations likely."""
        if construct.function not in self._weight_factors:
            self._weight_factors[construct.function] = 1 if construct.is_leaf else self._sample_weight_factor()
        return construct.weight * self._weight_factors[construct.function]


@dataclass
class Context:
    module: Module
    variables: list
    lines: list = field(default_factory=list)
    expression_depth: int = 0
    block_depth: int = 0
    function_depth: int = 0
    render_result: object = None  # From a context to the operand of `return`. None where `return` is not allowed.
    recursive_function: object = None  # The enclosing function, where it may call itself.
    is_in_loop: bool = False  # `break` and `continue` are allowed.
    output_format: str | None = None  # An element of `out` that this thread owns, with {} for its last index.
    can_use_prange: bool = False
    thread_block: object = None  # Set where every running thread of the block executes the same statements.
    atomic_arrays: tuple = ()  # (Value, operation name) for the arrays that all threads update.

    @property
    def rng(self):
        return self.module.rng

    @property
    def is_exhausted(self):
        return self.module.budget <= 0 or self.expression_depth >= MAX_EXPRESSION_DEPTH

    def choose(self, *options):
        return self.rng.choice(options)

    def sample_boolean(self, probability):
        return self.rng.random() < probability

    def choose_output(self):
        return self.output_format.format(self.rng.randrange(OUTPUT_SIZE))

    def choose_variable(self, predicate=lambda variable: True):
        """Prefers recent variables. Returns None if none satisfies `predicate`."""
        candidates = [variable for variable in self.variables if predicate(variable)]
        return self.rng.choices(candidates, range(3, len(candidates) + 3))[0] if candidates else None

    def emit(self, *lines):
        self.lines += lines

    def declare(self, value_type, text, is_assignable=True):
        variable = Value(self.module.create_name("v"), value_type, is_assignable and can_merge(value_type))
        self.emit(f"{variable.text} = {text}")
        self.variables.append(variable)
        return variable

    @contextlib.contextmanager
    def open_block(self, header, *new_variables, **changes):
        """Gives the context of an indented block, whose variables go out of scope at its end."""
        defaults = {"variables": [*self.variables, *new_variables], "thread_block": None}
        inner = replace(self, lines=[], block_depth=self.block_depth + 1, **defaults | changes)
        yield inner
        self.emit(header, *indent_lines(inner.lines))

    def _apply_construct(self, category, *arguments):
        keys = [None, *arguments, *map(type, arguments)]
        candidates = [construct for key in keys for construct in CONSTRUCTS.get((category, key), ())]
        is_projection = category == "projection"
        if self.expression_depth > MAX_EXPRESSION_DEPTH if is_projection else self.is_exhausted:
            candidates = [construct for construct in candidates if construct.is_leaf]
        candidates = [construct for construct in candidates if self.module.get_weight(construct)]
        weights = list(map(self.module.get_weight, candidates))
        inner = replace(self, expression_depth=self.expression_depth + 1) if category == "expression" else self
        while candidates:
            [index] = self.rng.choices(range(len(candidates)), weights)
            construct, _ = candidates.pop(index), weights.pop(index)
            cost = not (is_projection or construct.is_leaf)
            self.module.budget -= cost
            result = construct.function(inner, *arguments)
            if result is not NotImplemented:
                return result
            self.module.budget += cost
        return NotImplemented

    def generate(self, value_type):
        """Returns an expression of `value_type`. It may first emit statements that the expression needs."""
        text = self._apply_construct("expression", value_type)
        assert text is not NotImplemented, f"no leaf construct generates {value_type}"
        return text

    def fill(self, template, **types):
        """Replaces each {name} in `template` with a new expression of the type that `types` gives for that name."""
        context = self

        class Expressions(dict):
            def __missing__(self, name):
                return context.generate(types[name])

        return template.format_map(Expressions())

    def emit_statements(self, minimum, maximum):
        for index in range(self.rng.randint(minimum, maximum)):
            if index < minimum or self.module.budget > 0:
                self._apply_construct("statement")

    def _choose_root(self):
        """Real code accesses one array several times in a row, and the optimiser relates those accesses."""
        if self.sample_boolean(0.4) and self.module.last_root in self.variables:
            return self.module.last_root
        return self.choose_variable()

    def _find_path(self, predicate, root, needs_element):
        """Returns a variable followed by the steps from it, or None."""
        inner = replace(self, expression_depth=self.expression_depth + 1)
        for _ in range(FIND_ATTEMPT_COUNT if self.variables else 0):
            path = [root or self._choose_root()]
            while True:
                is_match = predicate(path[-1].type) and path[-1].is_element >= needs_element
                if len(path) > MAX_PROJECTION_COUNT or (is_match and self.sample_boolean(0.65)):
                    break
                step = inner._apply_construct("projection", path[-1].type)
                if step is NotImplemented:
                    break
                path.append(step)
            if is_match:
                if len(path) > 1:
                    self.module.last_root = path[0]
                return path
        return None

    def find(self, predicate, root=None, needs_element=False):
        """Returns a variable, or a part or view of one, whose type satisfies `predicate`; or None."""
        path = self._find_path(predicate, root, needs_element)
        if not path:
            return None
        text = path[0].text
        for step in path[1:]:
            text = step.render(text)
        return Value(text, path[-1].type, is_element=path[-1].is_element)

    def find_type(self, predicate):
        """Returns the type of a value that `find` could return, or None."""
        path = self._find_path(predicate, None, False)
        return path and path[-1].type

    def find_subtype(self, value_type):
        return self.find(lambda candidate: is_subtype(candidate, value_type))


def indent_lines(lines):
    return ["    " + line for line in lines or ["pass"]]
