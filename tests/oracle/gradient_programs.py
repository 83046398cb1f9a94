"""Generates kernels for the gradient oracle. They have no data race, and their values stay bounded."""

import random

THREAD_COUNT, BLOCK_COUNT = 4, 2
ROW_COUNT = 11  # More than the threads, so that some elements are never stored to.
PARAMETERS = "x", "w", "scale", "counts", "count", "y", "z", "sums", "table"
FEATURES = "y", "z", "sums", "local", "tile", "table", "collectives", "helper"
VARIABLES = "a", "b", "c"

BOUNDED_EXPRESSIONS = [
    "math.sin({e})",
    "math.tanh({e})",
    "math.atan({e})",
    "math.erf({e})",
    "math.cos({e} + {e})",
    "math.exp(-({e}) ** 2)",
    "math.sin({e} * {e})",
]
EXPRESSIONS = [
    *BOUNDED_EXPRESSIONS,
    *["({e} + {e})", "({e} - {e})", "({e} * {e})", "({e} * {e})", "(-{e})", "abs({e})", "({e} if {c} else {e})"],
    *["max({e}, {e})", "min({e}, {e})", "({e} / (2.0 + math.sin({e})))", "math.hypot({e}, 0.5)"],
    *["math.log(1.5 + math.cos({e}))", "math.sqrt(1.0 + ({e}) ** 2)", "({e} * ({i} + 1))", "({e}, {e})[{i} % 2]"],
]
CONDITIONS = ["{e} < {e}", "{v} > 0.3", "{i} % 2 == 0", "{i} < {i}", "({c} and {c})", "({c} or {c})", "(not {c})"]
RANGES = ["{n}", "{n}", "1, {n} + 1", "{n}, 0, -1", "{n} + 1, -1, -2", "0, 5, {n} + 1", "{n}, {n} + 2"]
HELPER = """@device
def helper(a, b, count):
    for _ in range(count):
        if a > 0.6:
            return a * b
        a, b = math.sin(a + b), a
    return math.cos(a) * b"""


class KernelGenerator:
    """`{e}` in a template is an expression, `{b}` a bounded one, `{c}` a condition, `{v}` a variable, `{i}` an integer
    that is not negative, `{k}` a column and `{n}` a trip count.
    """

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.features = {feature for feature in FEATURES if self.random.random() < 0.4}
        if self.random.random() < 0.5:
            self.features -= {"tile", "table", "collectives"}
        if not self.features & {"y", "sums", "table"}:
            self.features.add("z")
        self.synchronises = bool(self.features & {"tile", "table", "collectives"})
        self.has_constant_columns = self.random.random() < 0.5
        self.counters = []
        self.lines = []
        self.loop_count = 0

    def choose(self, options, **by_feature):
        for feature, more_options in by_feature.items():
            options = options + more_options if feature in self.features else options
        return self.random.choice(options)

    def fill(self, template, depth=2):
        before, brace, rest = template.partition("{")
        return before + self.generate(rest[0], depth) + self.fill(rest[2:], depth) if brace else template

    def generate(self, kind, depth):
        if kind == "e" and depth > 0 and self.random.random() < 0.7:
            return self.fill(self.choose(EXPRESSIONS, helper=["helper({e}, {e}, {i} % 3)"]), depth - 1)
        if kind == "c":
            return self.fill(self.choose(CONDITIONS if depth > 0 else CONDITIONS[1:4]), depth - 1)
        if kind == "b":
            return self.fill(self.choose(BOUNDED_EXPRESSIONS), depth)
        return self.fill(self.choose_leaf(kind), 0)

    def choose_leaf(self, kind):
        if kind == "e":
            return self.choose(
                ["{v}", "{v}", "{v}", "{v}", "x[i]", "x[i]", "x[{i} % 11 - 2]", "w[i, {k}]", "scale", "0.75"],
                y=["y[i, {k}]"],
                z=["z[i]"],
                local=["old[{k}]", "new[{k}]"],
                tile=["tile[{i} % 4]", "tile[t - 1]"],
                table=["table[block, {i} % 4]"],
            )
        if kind == "k":
            return self.choose(["0", "1", "2"] + ["{i} % 3"] * 2 * (not self.has_constant_columns))
        options = {
            "v": list(VARIABLES),
            "i": ["i", "t", "count", "counts[i]", "1", *self.counters * 3],
            "n": ["count", "counts[i]", "2", "({i} % 3)"],
        }
        return self.choose(options[kind])

    def emit(self, indent, template):
        self.lines += ["    " * indent + line for line in self.fill(template).split("\n")]

    def add_assignment(self, indent):
        template = self.choose(
            ["{v} = {b}", "{v} = {b} * {v}", "{v} += {b}", "a, b, c = b, c, a"],
            y=["y[i, {k}] = {b}", "y[i, {k}] += {b}", "y[i, {k}] *= {b}"],
            z=["z[i] = {b}", "z[i] *= {b}"],
            sums=["cuda.atomic.add(sums, {i} % 3, {e})"],
            local=["old[{k}] = {b}", "new[{k}] *= {b}", "old, new = new, old"],
        )
        self.emit(indent, template)

    def add_exchange(self, indent):
        updates = [
            "{0}t] = value",
            "{0}3 - t] *= value",
            "if t != count: {0}t] += value",
            "cuda.atomic.add({1}, t // 2, value)",
        ]
        options = {
            feature: [
                f"value = {{b}}\ncuda.syncthreads()\n{update.format(prefix, array)}\ncuda.syncthreads()"
                for update in updates
            ]
            for feature, prefix, array in [("tile", "tile[", "tile"), ("table", "table[block, ", "table[block]")]
        }
        collectives = ["{v} = math.sin(cuda.block.sum({e}))", "{v} *= math.cos(cuda.warp.sum({e}))"]
        collectives += ["{v} = cuda.shfl_xor_sync(15, {b}, 1)", "{v} += cuda.shfl_sync(15, {b}, {i} % 4)"]
        self.emit(indent, self.choose([], collectives=collectives, **options))

    def add_loop(self, indent, depth, is_uniform):
        counter = f"j{self.loop_count}"
        self.loop_count += 1
        limit = self.choose(["count", "2", "block + 1"]) if is_uniform else "{n}"
        form = self.choose(["for", "for", "for", "while", "halving"])
        if form == "for":
            self.emit(indent, f"for {counter} in range({self.choose(RANGES).replace('{n}', limit)}):")
        elif form == "while":
            self.emit(indent, f"{counter} = 0\nwhile {counter} < {limit}:\n    {counter} += 1")
        else:
            self.emit(indent, f"{counter} = {limit} * 2\nwhile {counter} > 0:\n    {counter} //= 2")
        self.counters.append(counter)
        self.add_statements(indent + 1, depth - 1, is_uniform, can_jump=not is_uniform)
        self.counters.pop()

    def add_branch(self, indent, depth, is_uniform, can_jump):
        self.emit(indent, f"if {self.choose(['count > 1', 'block == 0']) if is_uniform else '{c}'}:")
        self.add_statements(indent + 1, depth - 1, is_uniform, can_jump)
        jumps = ["break", "continue"] * 2 * can_jump + ["return"] * (not self.synchronises)
        if jumps and self.random.random() < 0.4:
            self.emit(indent + 1, self.choose(jumps))
        if self.random.random() < 0.4:
            self.emit(indent, "else:")
            self.add_statements(indent + 1, depth - 1, is_uniform, can_jump)

    def add_statements(self, indent, depth, is_uniform, can_jump=False):
        """With `is_uniform`, all the threads of a block run the statements, so they may synchronise."""
        for _ in range(self.random.randint(1, 2) + (depth == 3)):
            kind = self.choose(
                ["assignment"] * 3 + ["exchange"] * 3 * is_uniform + ["loop", "loop", "branch"] * (depth > 0)
            )
            stays_uniform = is_uniform and self.random.random() < 0.5
            if kind == "loop":
                self.add_loop(indent, depth, stays_uniform)
            elif kind == "branch":
                self.add_branch(indent, depth, stays_uniform, can_jump)
            else:
                (self.add_exchange if kind == "exchange" else self.add_assignment)(indent)

    def generate_source(self):
        if "helper" in self.features:
            self.emit(0, HELPER)
        self.emit(0, f"def kernel({', '.join(PARAMETERS)}):\n    t, block = cuda.threadIdx.x, cuda.blockIdx.x")
        if self.synchronises:
            header = "i = cuda.grid(1)\nif block < 2:"
        else:
            header = self.choose(["i = cuda.grid(1)\nif i < 7:", "for i in range(cuda.grid(1), 10, cuda.gridsize(1)):"])
        self.emit(1, header)
        self.emit(2, "a, b, c = x[i], w[i, 0] * scale, 0.25")
        if "local" in self.features:
            self.emit(2, "old, new = cuda.local.array(3, float64), cuda.local.array(3, float64)")
            self.emit(2, "for k in range(3): old[k], new[k] = w[i, k], a * k")
        if "tile" in self.features:
            self.emit(2, "tile = cuda.shared.array(4, float64)\ntile[t] = b\ncuda.syncthreads()")
        self.add_statements(2, 3, self.synchronises)
        stores = {
            "y": "y[i, 1] += ",
            "z": "z[i] = ",
            "sums": "cuda.atomic.add(sums, 0, ",
            "table": "table[block, t] *= ",
        }
        output = self.choose(self.get_outputs())
        self.emit(2, "value = a * b + c + {e}" + "\ncuda.syncthreads()" * (output == "table"))
        self.emit(2, stores[output] + "value" + ")" * (output == "sums"))
        return "\n".join(self.lines) + "\n"

    def get_outputs(self):
        return [name for name in PARAMETERS if name in self.features]
