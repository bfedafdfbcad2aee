"""A PTX module's variables, functions and control flow as C."""

import re
from typing import NamedTuple

from tests.cupy_on_cpu import instructions
from tests.cupy_on_cpu.operands import bits, elements, identifier, size_of, split, unsigned

MOST_THREADS = 1024
PLAIN_SHARED_BYTES = 48 << 10

IGNORED = re.compile(r"//.*|/\*.*?\*/|^\s*\.(?:version|target|address_size|loc|file)\b.*|\.pragma[^;]*;", re.MULTILINE)
FUNCTION = re.compile(
    r"\.(?P<kind>entry|func)\s*(?:\.attribute\([^)]*\)\s*)?(?:\((?P<results>[^)]*)\))?\s*(?P<name>[\w$]+)\s*"
    r"(?:\((?P<parameters>[^)]*)\))?(?P<directives>[^{;]*)(?P<opening>[{;])"
)
VARIABLE = re.compile(
    r"(?:\.align\s+(?P<alignment>\d+)\s+)?\.(?P<type>[bsuf]\d+)\s+(?:\.ptr\s+(?:\.\w+\s+)*?\.align\s+\d+\s+)?"
    r"(?P<name>[\w$%]+)\s*(?:\[(?P<count>\d*)\])?\s*(?:=\s*(?P<values>.*))?$",
    re.DOTALL,
)
STATEMENT = re.compile(r"\s*(?:(?P<brace>[{}])|(?P<label>[\w$]+)\s*:(?!:)|(?P<text>[^;]*);)")
WAITS = re.compile(rf"\b({'|'.join(instructions.WAITING_OPS)})\.")


class Function(NamedTuple):
    name: str
    is_kernel: bool
    parameters: list
    directives: str
    body: str | None


def _rounded_up(size, multiple):
    return -(-size // multiple) * multiple


def _size(variable):
    return size_of(variable["type"]) * int(variable["count"] or 1)


def _closing_brace(text, start):
    depth = 1
    for brace in re.compile(r"[{}]").finditer(text, start):
        depth += 1 if brace[0] == "{" else -1
        if not depth:
            return brace.start()
    raise ValueError("a PTX function has no end")


def _parsed(text):
    """The module's variables and its functions."""
    outside, functions, position = "", [], 0
    while head := FUNCTION.search(text, position):
        outside += text[position : head.start()] + ";"
        position, body = head.end(), None
        if head["opening"] == "{":
            end = _closing_brace(text, position)
            position, body = end + 1, text[position:end]
        parameters = [VARIABLE.search(one) for one in split(head["results"] or "") + split(head["parameters"] or "")]
        functions.append(Function(head["name"], head["kind"] == "entry", parameters, head["directives"], body))
    statements = (outside + text[position:]).split(";")
    return [one.strip() for one in statements if re.search(r"\.(global|const|shared)\b", one)], functions


def _registers(declaration):
    ptx_type, listed = re.match(r"\.reg\s*\.(\w+)\s*(.*)", declaration).groups()
    names = []
    for name in split(listed):
        numbered = re.fullmatch(r"(.*)<(\d+)>", name)
        names += [f"{numbered[1]}{number}" for number in range(int(numbered[2]))] if numbered else [name]
    return f"{unsigned(ptx_type)} {', '.join(map(identifier, names))};"


def _call(operands):
    results = split(operands.pop(0)[1:-1]) if operands[0][0] == "(" else []
    arguments = results + (split(operands[1][1:-1]) if operands[1:] else [])
    listed = "".join(f"(void*){identifier(argument)}, " for argument in arguments)
    return f"{identifier(operands[0])}((void*[]){{{listed}0}});"


def _signature(function):
    return f"static void {identifier(function.name)}(void** arguments)"


class _Writer:
    def __init__(self):
        self.lines = ['#include "arithmetic.h"']
        self.shared_bytes = 0
        self.unbilled = 0

    def variable(self, declaration):
        """A variable's name stands for its address, which in shared memory is an offset."""
        variable = VARIABLE.search(declaration)
        name, alignment = identifier(variable["name"]), int(variable["alignment"] or size_of(variable["type"]))
        if ".shared" not in declaration:
            lifetime = "static " if re.search(r"\.(global|const)\b", declaration) else ""
            storage = f"{unsigned(variable['type'])} stored_{name}[{variable['count'] or 1}]"
            values = [bits(one) if "generic" not in one else "0" for one in elements(variable["values"] or "0")]
            start = f" = {{{', '.join(values)}}}" if variable["values"] else ""
            self.lines.append(f"{lifetime}{storage} __attribute__((aligned({alignment}))){start};")
            address = f"stored_{name}"
        elif variable["count"] == "":
            address = "block.static_shared"
        else:
            address = _rounded_up(self.shared_bytes, alignment)
            self.shared_bytes = address + _size(variable)
        self.lines += [f"#undef {name}", f"#define {name} ((u64){address})"]

    def bill(self):
        """Counts a straight run of instructions at its end."""
        if self.unbilled:
            self.lines.append(f"thread->instructions += {self.unbilled};")
        self.unbilled = 0

    def instruction(self, text, branch_tables):
        guard, opcode, rest = re.match(r"(?:@(\S+) )?([\w.:]+)\s*(.*)", text).groups()
        op, operands = opcode.partition(".")[0], split(rest)
        self.unbilled += instructions.issue_slots(opcode)
        if op in ("bra", "brx", "ret", "exit"):
            self.bill()
        if op == "call":
            code = _call(operands)
        elif op == "brx":
            cases = (f"case {n}: goto label_{identifier(to)};" for n, to in enumerate(branch_tables[operands[1]]))
            code = f"switch ({bits(operands[0])}) {{{''.join(cases)}}}"
        else:
            code = instructions.translate(opcode, operands)
        self.lines.append(f"if ({bits(guard)}) {{{code}}}" if guard else f"{{{code}}}")

    def function(self, function):
        self.lines.append(_signature(function) + " { int carry = 0;")
        for place, parameter in enumerate(function.parameters):
            name = identifier(parameter["name"])
            self.lines += [f"#undef {name}", f"const u64 {name} = (u64)arguments[{place}];"]
        branch_tables, label, self.unbilled = {}, None, 0
        for statement in STATEMENT.finditer(function.body.rstrip()):
            text = " ".join((statement["text"] or "").split())
            if statement["brace"]:
                self.lines.append(statement["brace"])
            elif statement["label"]:
                label = statement["label"]
                self.bill()
                self.lines.append(f"label_{identifier(label)}:;")
            elif text.startswith(".branchtargets"):
                branch_tables[label] = split(text.removeprefix(".branchtargets"))
            elif text.startswith(".reg"):
                self.lines.append(_registers(text))
            elif text.startswith("."):
                self.variable(text)
            elif text:
                self.instruction(text, branch_tables)
        self.lines.append("}")


def translate(text, name):
    """C for one kernel of a module, which exports it as `struct Kernel kernel`."""
    variables, functions = _parsed(IGNORED.sub("", text))
    kernel = next((function for function in functions if function.is_kernel and function.name == name), None)
    if not kernel:
        raise LookupError(f"the module has no kernel {name}")
    helpers = {function.name: function for function in functions if not function.is_kernel}
    code = kernel.body + "".join(helper.body or "" for helper in helpers.values())

    writer = _Writer()
    for declaration in variables:
        if ".shared" not in declaration or VARIABLE.search(declaration)["name"] in code:
            writer.variable(declaration)
    writer.lines += [_signature(helper) + ";" for helper in helpers.values()]
    for function in [*helpers.values(), kernel]:
        if function.body is None:
            writer.lines.append(f'{_signature(function)} {{ fault("called {function.name}", 0); }}')
        else:
            writer.function(function)

    bound = re.search(r"\.(?:maxntid|reqntid)\s+(\d+)", kernel.directives)
    shared = _rounded_up(writer.shared_bytes, 16)
    sizes = " ".join(str(_size(parameter)) for parameter in kernel.parameters)
    limits = f"{bound[1] if bound else MOST_THREADS}, {shared}, {int(bool(WAITS.search(code)))}"
    fields = f'{identifier(name)}, "{name[:199]}", "{sizes}", {limits}, {PLAIN_SHARED_BYTES - shared}'
    return "\n".join([*writer.lines, f"struct Kernel kernel = {{{fields}}};"])
