"""Device functions, recursion and closures."""

import ast
from dataclasses import dataclass, replace

from oracle.constructs.numbers import sample_number
from oracle.constructs.variables import choose_closure_type, choose_type, emit_output
from oracle.context import Context, Step, Value, expression, indent_lines, projection, statement
from oracle.value_types import BOOL, FLOAT, INT, Array, Closure, can_merge, get_merged_type, is_subtype

MAX_FUNCTION_DEPTH = 2
PADDING_LINE_COUNT = 45  # With PADDING_TERM_COUNT, enough operations to exceed the inliner's limit for a callee.
PADDING_TERM_COUNT = 8


@dataclass(frozen=True)
class Function:
    name: str
    parameters: tuple
    defaults: dict  # By parameter name.
    result: object  # None if it returns nothing.
    depth_name: str | None = None  # The first parameter of a recursive function, which `parameters` leaves out.
    is_large: bool = False


def create_parameters(context, parameter_types):
    return tuple(Value(context.module.create_name("p"), each, can_merge(each)) for each in parameter_types)


def emit_function_body(context, result_type):
    context.emit_statements(0 if result_type else 1, 3)
    if result_type:
        context.emit(f"return {context.generate(result_type)}")


def get_result_renderer(result_type):
    if result_type is None:
        return lambda context: ""
    return (lambda context: context.generate(result_type)) if can_merge(result_type) else None


def emit_padding(context):
    variable = context.declare(INT, f"int({context.generate(INT)})")
    for _ in range(PADDING_LINE_COUNT):
        text = variable.text
        for _ in range(PADDING_TERM_COUNT):
            text = f"(({text} ^ {context.rng.randrange(1, 999)}) + {context.rng.randrange(1, 999)} & 0xFFFFF)"
        context.emit(f"{variable.text} = {text}")


def define_function(context, result_type):
    module = context.module
    is_recursive = not isinstance(result_type, Closure) and context.sample_boolean(0.2)
    parameter_types = [choose_type(context) for _ in range(context.choose(0, 1, 1, 2))]
    if result_type and context.sample_boolean(0.6):
        parameter_types.insert(0, result_type)
    array = context.choose_variable(lambda variable: isinstance(variable.type, Array))
    if array and (not result_type or context.sample_boolean(0.3)):
        parameter_types.insert(0, array.type)
    if is_recursive:
        parameter_types = [get_merged_type(each) for each in parameter_types if not isinstance(each, Closure)]
    parameters, defaults = create_parameters(context, parameter_types), {}
    for parameter in reversed(parameters):
        if parameter.type not in (INT, FLOAT, BOOL) or context.sample_boolean(0.5):
            break
        defaults[parameter.text] = sample_number(context.rng, parameter.type)
    depth_name = module.create_name("depth") if is_recursive else None
    is_large = context.sample_boolean(0.02)
    function = Function(module.create_name("function"), parameters, defaults, result_type, depth_name, is_large)

    body = Context(module, [*module.globals, *parameters], block_depth=1, function_depth=context.function_depth + 1)
    body.render_result = get_result_renderer(result_type)
    if is_recursive:
        body.variables.append(Value(depth_name, INT, is_counter=True))
        with body.open_block(f"if {depth_name} <= 0:") as base_case:
            base_case.emit(f"return {body.render_result(base_case)}")
        body.recursive_function = function
        body.emit_statements(0, 2)
        emit_call(body, function)
    if is_large:
        emit_padding(body)
    emit_function_body(body, result_type)

    names = [depth_name] * is_recursive + [parameter.text for parameter in parameters]
    signature = ", ".join(f"{name}={defaults[name]}" if name in defaults else name for name in names)
    decorator = "@inlined_function" if not is_recursive and context.sample_boolean(0.1) else "@device_function"
    module.lines += [decorator, f"def {function.name}({signature}):", *indent_lines(body.lines)]
    module.functions.append(function)
    return function


def render_call(context, function):
    arguments = []
    if function.depth_name:
        is_inside = function is context.recursive_function
        arguments.append(f"{function.depth_name} - 1" if is_inside else f"{context.generate(INT)} % 4")
    keyword_arguments, uses_keywords = [], False
    for parameter in function.parameters:
        is_omitted = parameter.text in function.defaults and context.sample_boolean(0.5)
        uses_keywords |= is_omitted or context.sample_boolean(0.12)
        if is_omitted:
            continue
        text = context.generate(parameter.type)
        if uses_keywords:
            keyword_arguments.insert(0, f"{parameter.text}={text}")
        else:
            arguments.append(text)
    if arguments and not keyword_arguments and context.sample_boolean(0.05):
        return f"{function.name}(*({', '.join(arguments)},))"
    return f"{function.name}({', '.join(arguments + keyword_arguments)})"


def emit_call(context, function):
    text = render_call(replace(context, expression_depth=1), function)
    if function.result:
        context.declare(function.result, text)
    else:
        context.emit(text)


def choose_function(context, result_type):
    """Returns an existing or a new function with a result of `result_type`, or None."""
    visible = [*context.module.functions, *filter(None, [context.recursive_function])]
    candidates = [function for function in visible if is_subtype(function.result, result_type)]
    if candidates and context.sample_boolean(0.6):
        return context.rng.choice(candidates)
    return define_function(context, result_type) if context.function_depth < MAX_FUNCTION_DEPTH else None


@expression(INT, FLOAT, BOOL, weight=0.3)
@expression(Array, Closure, weight=4)
@expression(weight=0.7)
def generate_call(context, value_type):
    function = get_merged_type(value_type) == value_type and choose_function(context, value_type)
    return render_call(context, function) if function else NotImplemented


@statement(weight=2)
def emit_call_statement(context):
    function = choose_function(context, context.choose(None, choose_type(context)))
    if not function:
        return NotImplemented
    # The inliner copies even a large function if it has one call site.
    for _ in range(1 + function.is_large):
        emit_call(context, function)


@expression(Closure, weight=6, is_leaf=True)
def generate_closure(context, closure):
    parameters = create_parameters(context, closure.parameters)
    signature = ", ".join(parameter.text for parameter in parameters)
    body = Context(context.module, [*context.variables, *parameters], block_depth=context.block_depth + 1)
    body.function_depth, body.render_result = context.function_depth + 1, get_result_renderer(closure.result)
    if context.is_exhausted or body.function_depth > MAX_FUNCTION_DEPTH or context.sample_boolean(0.3):
        body.expression_depth = context.expression_depth
        body.emit(f"return {body.generate(closure.result)}")
    else:
        body.emit_statements(1, 1)
        emit_function_body(body, closure.result)
    if len(body.lines) == 1:
        return f"(lambda {signature}: {body.lines[0].removeprefix('return ')})"
    nodes = ast.walk(ast.parse("\n".join(body.lines)))
    assigned = {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
    declarations = [f"nonlocal {variable.text}" for variable in context.variables if variable.text in assigned]
    name = context.module.create_name("closure")
    context.emit(f"def {name}({signature}):", *indent_lines(declarations + body.lines))
    return name


@statement(weight=1.5)
def emit_closure(context):
    """Other statements run between the definition and the call, and may assign the variables that it captures."""
    if context.function_depth >= MAX_FUNCTION_DEPTH:
        return NotImplemented
    closure = choose_closure_type(context)
    context.declare(closure, context.generate(closure))
    context.emit_statements(0, 2)
    emit_closure_call(context)


@statement(weight=5)
def emit_closure_call(context):
    closure = context.choose_variable(lambda variable: isinstance(variable.type, Closure))
    if not closure:
        return NotImplemented
    step = call_closure(replace(context, expression_depth=1), closure.type)
    emit_output(context, context.declare(step.type, step.render(closure.text)))


@projection(Closure)
def call_closure(context, closure):
    return Step(closure.result, lambda text: f"{text}({', '.join(map(context.generate, closure.parameters))})")
