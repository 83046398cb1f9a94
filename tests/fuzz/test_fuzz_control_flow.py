"""Random functions with complex control flow, which must return the same values in a kernel as in CPython."""

import random

import numpy as np
import pytest

from kernlet import cuda
from support.generated import execute_source, get_seeds, select_jit_decorator

pytestmark = [pytest.mark.compiler, pytest.mark.filterwarnings("ignore::SyntaxWarning")]

VARIABLES = "abcde"
PRELUDE = """
def mix(x, y=3, *rest, z=5):
    total = x * 3 + y - z
    for item in rest:
        total += item
    return total
"""


class FunctionGenerator:
    """Generates one function of a, b and c. In it, `trace` hashes the executed path, and `fuel` bounds every loop."""

    def __init__(self, rng):
        self.rng = rng
        self.loop_depth = 0
        self.inner_names = []
        self.nonlocal_writers = set()  # Only the enclosing function may call these.

    def choose_variable(self):
        return self.rng.choice(VARIABLES)

    def expand_template(self, templates, depth):
        """Expands one of `templates`: $E is an expression, $C a condition, $V a variable and $N a small integer."""
        expanders = {
            "E": lambda: self.generate_expression(depth - 1),
            "C": lambda: self.generate_condition(depth - 1),
            "V": self.choose_variable,
            "N": lambda: str(self.rng.randrange(5)),
        }
        first, *pieces = self.rng.choice(templates).split("$")
        return first + "".join(expanders[piece[0]]() + piece[1:] for piece in pieces)

    def generate_expression(self, depth):
        if depth <= 0 or self.rng.random() < 0.3:
            return self.expand_template(["$V", "$V", "$V", "$N", "-1", "300"], 0)
        templates = [
            "($E + $E)",
            "($E - $E)",
            "($E * $E % 7)",
            "(-$E)",
            "($E if $C else $E)",
            "($E and $E)",
            "($E or $E)",
        ]
        templates += ["($V := $E % 9)", "int($C)", "($E, $E)[$V % 2]", "[4, 5, 6][$E % 3]", "max($E, $E)"]
        templates += [
            "mix($E)",
            "mix($E, z=$E)",
            "mix(*($E, $V), $E, z=$E)",
            "mix(*($V, $V, $E))",
            "(*($V, $E), $E)[2]",
        ]
        templates += ["[$V, $E, *($V, $E)][$V % 4]", "([$E, $V] if $C else [$V, $E])[1]", "([$E, 1] or [2, 3])[0]"]
        return self.expand_template(templates + [f"{name}($E)" for name in self.inner_names], depth)

    def generate_condition(self, depth):
        templates = [
            "$E < $E",
            "$V == $N",
            "$E",
            "$V < $E <= $V",
            "$E in [1, 2]",
            "$V not in ($V, $E)",
            "$V in {0, 3, 4}",
        ]
        if depth > 0:
            templates += ["(not $C)", "($C and $C)", "($C or $C)", "($C if $C else $C)", "(not not $C)"]
        return (
            f"({self.expand_template(templates, depth)})"
            if self.rng.random() < 0.97
            else self.rng.choice(["True", "0"])
        )

    def generate_statement(self):
        trace_update = f"trace = (trace * 31 + {self.rng.randrange(1000)} + $V) % 1000003"
        templates = [
            trace_update,
            trace_update,
            trace_update,
            "$V = $E % 11",
            "$V = $V",
            "$V -= $N",
            "$V, $V = $V, $V",
            "$V = $V = $E % 5",
            "pass",
        ]
        templates += [
            "$V, ($V, $V) = $V, ($N, $V)",
            "$V, *rest, $V = $V, $N, $V, $V",
            "spare = $E; $V = spare % 7; del spare",
        ]
        return [self.expand_template(templates, 3)]

    def generate_exit(self):
        return [
            self.expand_template(
                ["return trace", "return mix(trace)", "return trace + $E"]
                + ["break", "continue"] * 3 * bool(self.loop_depth),
                2,
            )
        ]

    def generate_clause(self, header, depth):
        return [f"{header}:", *indent_lines(self.generate_block(depth - 1))]

    def generate_optional_else(self, depth, probability):
        return self.generate_clause("else", depth) if self.rng.random() < probability else []

    def generate_branch(self, depth):
        lines = self.generate_clause(f"if {self.generate_condition(2)}", depth)
        while self.rng.random() < 0.25:
            lines += self.generate_clause(f"elif {self.generate_condition(2)}", depth)
        return lines + self.generate_optional_else(depth, 0.5)

    def generate_loop(self, depth):
        templates = ["while $C", "while $C", "while True", "for $V in range($E % 4)", "for $V in range($N, $E % 4, -1)"]
        templates += ["for $V in ($V, $E % 5)", "for $V in [3, 1]", "for $V, $V in enumerate(($V, $N))"]
        header = self.expand_template(templates, 2)
        self.loop_depth += 1
        first, *body = self.generate_clause(header, depth)
        self.loop_depth -= 1
        fuel = ["fuel -= 1", f"if fuel < 0: {self.rng.choice(['break', 'return -trace'])}"]
        return [first, *indent_lines(fuel), *body, *self.generate_optional_else(depth, 0.3)]

    def generate_match(self, depth):
        patterns = self.rng.sample(["0", "1 | 2", "-1", self.expand_template(["$V if $C"], 1), "3 | 300"], 2)
        patterns += ["_"] * self.rng.randrange(2)
        cases = [line for pattern in patterns for line in self.generate_clause(f"case {pattern}", depth)]
        return [f"match {self.generate_expression(1)} % 5:", *indent_lines(cases)]

    def generate_block(self, depth):
        lines = []
        for _ in range(self.rng.randint(1, 3)):
            if depth > 0 and self.rng.random() < 0.55:
                lines += self.rng.choice(
                    [
                        self.generate_branch,
                        self.generate_branch,
                        self.generate_loop,
                        self.generate_loop,
                        self.generate_match,
                    ]
                )(depth)
            else:
                lines += self.generate_statement()
        return lines + (self.generate_exit() if self.rng.random() < 0.25 else [])

    def generate_inner_function(self):
        name, nonlocal_name = f"inner{len(self.inner_names)}", self.choose_variable()
        templates = [
            f"{name} = lambda x, y=$V: x + y - $V",
            f"def {name}(x: int, y=2, *, z=($V if $V else 1)) -> int:\n    return x if $V > y else z",
            f"def {name}(x):\n    nonlocal {nonlocal_name}\n    if x: {nonlocal_name} = ($V + x) % 6\n    return $V",
        ]
        templates += [
            f"def {name}(x):\n    return {other}(x) + $V"
            for other in self.inner_names
            if other not in self.nonlocal_writers
        ]
        self.inner_names.append(name)
        text = self.expand_template(templates, 1)
        self.nonlocal_writers |= {name} if "nonlocal" in text else set()
        return text.split("\n")

    def generate_function(self, name):
        body = ["d = e = trace = 1", "fuel = 25"]
        while self.rng.random() < 0.3:
            body += self.generate_inner_function()
        body += [*self.generate_block(3), *self.generate_block(2), "return trace + a + 2 * b + 3 * c + 4 * d + 5 * e"]
        return "\n".join([f"def {name}(a, b, c):", *indent_lines(body), ""])


def indent_lines(lines):
    return ["    " + line for line in lines]


@pytest.mark.parametrize("seed", get_seeds(3))
def test_control_flow_matches_cpython(seed, monkeypatch):
    """At compile time, a is unknown, b has a known range, and c is uniform across threads."""
    rng = random.Random(seed)
    sources = [FunctionGenerator(rng).generate_function(f"f{k}") for k in range(20)]
    inputs, c = [rng.randrange(-2, 6) for _ in range(32)], rng.randrange(-1, 5)
    calls = [f"out[{k}, i] = f{k}(inputs[i], i % 8 - 2, c)" for k in range(len(sources))]
    kernel = "\n".join(["def kernel(out, inputs, c):", *indent_lines(["i = cuda.grid(1)", *calls])])
    jitted = execute_source("".join(f"@cuda.jit\n{part.lstrip()}" for part in [PRELUDE, *sources]) + kernel, cuda=cuda)
    out = np.zeros((len(sources), len(inputs)), np.int64)
    select_jit_decorator(seed, monkeypatch)(jitted["kernel"])[1, len(inputs)](out, np.array(inputs), c)
    interpreted = execute_source(PRELUDE + "".join(sources))
    for k, source in enumerate(sources):
        assert out[k].tolist() == [interpreted[f"f{k}"](a, i % 8 - 2, c) for i, a in enumerate(inputs)], source
