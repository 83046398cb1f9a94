"""Shrinks a finding by edits to its syntax tree and its arguments.

An edit is kept if the reference still accepts every case, and Kernlet still fails in the same category. So the reducer
needs no knowledge of the generator's constructs.
"""

import ast
import itertools
import re
import warnings
from dataclasses import replace

from oracle.comparison import compare_outcomes
from oracle.reference import InvalidRun, Reference

BLOCK_FIELDS = ("body", "orelse")


def render_with_value(tree, node, field, value):
    """The source of `tree` when `node.field` is `value`."""
    original = getattr(node, field)
    setattr(node, field, value)
    try:
        return ast.unparse(ast.fix_missing_locations(tree))
    finally:
        setattr(node, field, original)


def list_blocks(tree):
    for node in ast.walk(tree):
        for field in BLOCK_FIELDS:
            if isinstance(statements := getattr(node, field, None), list) and statements:
                yield node, field, statements


def delete_statements(tree):
    """Yields (node, field, value) edits, as the other functions in TREE_EDITS do."""
    for node, field, statements in list_blocks(tree):
        size = len(statements)
        while size:
            for start in reversed(range(0, len(statements), size)):
                remaining = statements[:start] + statements[start + size :]
                yield node, field, remaining or [ast.Pass()] * (field == "body")
            size //= 2


def unwrap_blocks(tree):
    for node, field, statements in list_blocks(tree):
        for index, statement in enumerate(statements):
            if not isinstance(statement, (ast.If, ast.For, ast.While)):
                continue
            bodies = [statement.body, statement.orelse]
            if isinstance(statement, ast.For):
                bodies.append([ast.Assign([statement.target], ast.Constant(0)), *statement.body])
            for body in filter(None, bodies):
                yield node, field, statements[:index] + body + statements[index + 1 :]


def list_simpler_expressions(node, parent):
    if isinstance(node, ast.Constant):
        return [ast.Constant(1)] if isinstance(node.value, (int, float)) and abs(node.value) > 9 else []
    if isinstance(node, ast.Name) or isinstance(parent, ast.Expr):
        return []
    if isinstance(node, ast.Slice):
        return [ast.Slice(node.lower, node.upper)] * bool(node.step) + [ast.Slice()]
    children = [child for child in ast.iter_child_nodes(node) if isinstance(child, ast.expr)]
    if isinstance(getattr(node, "ctx", None), ast.Store):
        return []
    if isinstance(node, ast.Call):
        children = node.args + ([node.func.value] if isinstance(node.func, ast.Attribute) else [])
    return [ast.Constant(0), ast.Constant(1), *(child for child in children if not isinstance(child, ast.Slice))]


def simplify_expressions(tree):
    functions = [node for node in tree.body if isinstance(node, ast.FunctionDef)]
    for node in itertools.chain.from_iterable(map(ast.walk, functions)):
        for field, value in ast.iter_fields(node):
            if isinstance(value, ast.expr) and field != "func":
                for simpler in list_simpler_expressions(value, node):
                    yield node, field, simpler
            elif isinstance(value, list):
                for index, item in enumerate(value):
                    for simpler in list_simpler_expressions(item, node) if isinstance(item, ast.expr) else ():
                        yield node, field, [*value[:index], simpler, *value[index + 1 :]]


def split_assignments(tree):
    for node, field, statements in list_blocks(tree):
        for index, statement in enumerate(statements):
            replacements = []
            if isinstance(statement, ast.AugAssign):
                replacements = [ast.Assign([statement.target], statement.value)]
            elif isinstance(statement, ast.Assign):
                sides = statement.targets[0], statement.value
                if all(isinstance(side, ast.Tuple) for side in sides):
                    replacements = [
                        ast.Assign([target], value) for target, value in zip(*(side.elts for side in sides))
                    ]
                replacements.append(ast.Expr(statement.value))
            for replacement in replacements:
                yield node, field, [*statements[:index], replacement, *statements[index + 1 :]]


def edit_source(list_edits):
    def list_candidates(program):
        tree = ast.parse(program.source)
        for edit in list_edits(tree):
            yield lambda edit=edit: replace(program, source=render_with_value(tree, *edit))

    return list_candidates


def remove_parameter(program, function_name, index):
    tree = ast.parse(program.source)
    [function] = [node for node in tree.body if getattr(node, "name", None) == function_name]
    parameters, defaults = function.args.args, function.args.defaults
    if index >= len(parameters) - len(defaults):
        del defaults[index - len(parameters)]
    name = parameters.pop(index).arg
    for node in ast.walk(tree):
        if isinstance(node, ast.Call) and getattr(node.func, "id", None) == function_name:
            del node.args[index : index + 1]
            node.keywords = [keyword for keyword in node.keywords if keyword.arg != name]
    cases = program.cases
    if function_name == "entry":
        cases = tuple(replace(case, arguments=case.arguments[:index] + case.arguments[index + 1 :]) for case in cases)
    return replace(program, source=ast.unparse(tree), cases=cases)


def remove_parameters(program):
    for function in ast.parse(program.source).body:
        for index in range(len(function.args.args) if isinstance(function, ast.FunctionDef) else 0):
            yield lambda name=function.name, index=index: remove_parameter(program, name, index)


def list_simpler_cases(case):
    for name in case.buffers:
        others = {other: text for other, text in case.buffers.items() if other != name}
        yield replace(case, buffers=others, device_buffers=case.device_buffers - {name})
        yield replace(case, device_buffers=case.device_buffers - {name})
    if case.launch:
        yield replace(case, launch=((1, 1), (1, 1)))
        yield replace(case, launch=((1, 1), case.launch[1]))
    for index, argument in enumerate(case.arguments):
        simpler = re.sub(r"\[[^][]*\]$", "", argument)
        yield replace(case, arguments=(*case.arguments[:index], simpler, *case.arguments[index + 1 :]))


def simplify_launches(program):
    cases = program.cases
    changes = [{"cases": cases[-1:]}, {"environment": {}}]
    changes += [
        {"options": {key: value for key, value in program.options.items() if key != name}} for name in program.options
    ]
    for index, case in enumerate(cases):
        changes += [{"cases": cases[:index] + cases[index + 1 :]}] * (index < len(cases) - 1)
        changes += [{"cases": (*cases[:index], each, *cases[index + 1 :])} for each in list_simpler_cases(case)]
    for change in changes:
        yield lambda change=change: replace(program, **change)


TREE_EDITS = [delete_statements, unwrap_blocks, simplify_expressions, split_assignments]
# Each yields functions that build a candidate, so that skipping one costs nothing.
PASSES = [simplify_launches, *map(edit_source, TREE_EDITS), remove_parameters]


def has_undefined_names(source):
    """Python reports an undefined name only where it is executed, and the compiler everywhere."""
    defined = set(re.findall(r"def (\w+)", source))
    used = set()
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.arg):
            defined.add(node.arg)
        elif isinstance(node, ast.Name):
            (used if isinstance(node.ctx, ast.Load) else defined).add(node.id)
    return any(re.fullmatch(r"[a-z]+\d+|[A-Z]+", name) for name in used - defined)


class Reducer:
    def __init__(self, worker, finding):
        self.worker = worker
        self.finding = finding
        self.visited = {repr(finding.program)}

    def try_candidate(self, program):
        if repr(program) in self.visited:
            return False
        self.visited.add(repr(program))
        try:
            with warnings.catch_warnings(action="ignore"):
                reference = Reference(program)
                if has_undefined_names(program.source):
                    return False
                expected = tuple(map(reference.run, program.cases))
        except (InvalidRun, SyntaxError):
            return False
        finding = compare_outcomes(self.worker, program, expected)
        if not finding or finding.category != self.finding.category:
            return False
        self.finding = finding
        return True

    def run_pass(self, list_candidates):
        """After an edit is kept, continues at the same position among the new program's candidates."""
        index, candidates = 0, list(list_candidates(self.finding.program))
        while index < len(candidates):
            if self.try_candidate(candidates[index]()):
                candidates = list(list_candidates(self.finding.program))
            else:
                index += 1


def reduce_finding(worker, finding):
    reducer, previous = Reducer(worker, finding), None
    while reducer.finding is not previous:
        previous = reducer.finding
        for list_candidates in PASSES:
            reducer.run_pass(list_candidates)
    return reducer.finding
