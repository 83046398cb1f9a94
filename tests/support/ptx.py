"""A data-flow analysis of PTX, which finds some of NVRTC's miscompilations without a GPU."""

import re

REGISTER = re.compile(r"%(?:f|fd|r|rd|rs)\d+\b")
DESTINATION = re.compile(r"(?:@\S+\s+)?\S+\s+(\{.*?\}|%[\w|%]+)\s*,")


def split_statements(body):
    """The labels and instructions of a function's body. A register that NVRTC declares undefined counts as written."""
    body = re.sub(r"// implicit-def: (%\w+)", r"mov \1, 0;", body)
    body = re.sub(r"(?m)//.*|^\s*\.loc\b.*", "", body)
    return [statement.strip("{} \t\n") for statement in re.split(r";|(?<=:)\n", body)]


def find_unwritten_registers(ptx):
    """The registers that some path through the last kernel of `ptx` reads before it has written them."""
    statements = split_statements(ptx[ptx.index("{", ptx.rindex(".entry")) :])
    written_before, pending, unwritten = {0: set()}, [0], set()
    while pending:
        index = pending.pop()
        statement = statements[index]
        destination = DESTINATION.match(statement)
        boundary = destination.end() if destination else 0
        unwritten |= set(REGISTER.findall(statement[boundary:])) - written_before[index]
        written = written_before[index] | set(REGISTER.findall(statement[:boundary]))
        falls_through = index + 1 < len(statements) and not statement.startswith(("bra", "ret", "exit"))
        successors = [index + 1] * falls_through
        if branch := re.search(r"\bbra\S*\s+(\S+)", statement):
            successors.append(statements.index(branch[1] + ":"))
        for successor in successors:
            merged = written & written_before.get(successor, written)
            if merged != written_before.get(successor):
                written_before[successor] = merged
                pending.append(successor)
    return unwritten
