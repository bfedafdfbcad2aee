"""Each PTX instruction as C. To add one, write a function under `@translates` that returns its statements."""

import re

from tests.cupy_on_cpu.operands import TYPES, bits, elements, identifier, integer, read, size_of, unsigned, write

TRANSLATORS = {}
FLOAT_OPERATIONS = {
    "add": "x + y",
    "sub": "x - y",
    "mul": "x * y",
    "div": "x / y",
    "fma": "__builtin_fma{f}(x, y, z)",
    "mad": "__builtin_fma{f}(x, y, z)",
    "rcp": "1 / x",
    "sqrt": "__builtin_sqrt{f}(x)",
    "rsqrt": "1 / __builtin_sqrt{f}(x)",
    "ex2": "__builtin_exp2f(x)",
    "lg2": "__builtin_log2f(x)",
    "sin": "__builtin_sinf(x)",
    "cos": "__builtin_cosf(x)",
    "tanh": "__builtin_tanhf(x)",
    "neg": "-x",
    "abs": "__builtin_fabs{f}(x)",
    "min": "FLOAT_MIN(x, y)",
    "max": "FLOAT_MAX(x, y)",
    "copysign": "__builtin_copysign{f}(y, x)",
}
OPERATORS = {"add": "+", "sub": "-", "and": "&", "or": "|", "xor": "^"}
COMPARISONS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}
COMPARISONS |= {"lo": "<", "ls": "<=", "hi": ">", "hs": ">="}
TO_WHOLE = {"rni": "rint", "rzi": "trunc", "rmi": "floor", "rpi": "ceil"}
# Packed and narrow types, and forms that would otherwise be taken for the plain one.
UNSUPPORTED = re.compile(r"\.(\w+x[24]|bf16|tf32|pack|xorsign|cluster|arrive|bulk|f4e|b4e|rc8|rc16|ec[lr])\b")


class Instruction:
    """`op.modifiers.type operands`. The first operand is usually the destination."""

    def __init__(self, opcode, operands):
        self.opcode, self.operands = opcode, operands
        self.op, *self.modifiers = opcode.split(".")
        self.types = [modifier for modifier in self.modifiers if modifier in TYPES]
        self.type = self.types[0] if self.types else "b32"
        self.size, self.width = size_of(self.type), 8 * size_of(self.type)
        self.is_float, self.is_signed = self.type[0] == "f", self.type[0] == "s"

    def has(self, *modifiers):
        """The first of these that the instruction has, or None."""
        return next((modifier for modifier in self.modifiers if modifier in modifiers), None)

    def read(self, place, ptx_type=None):
        return read(self.operands[place], ptx_type or self.type)

    def write(self, expression, ptx_type=None):
        if self.is_float and self.has("sat"):
            expression = f"__builtin_fmin(__builtin_fmax({expression}, 0), 1)"
        return write(self.operands[0], ptx_type or self.type, expression)

    def write_pair(self, first, predicate, ptx_type=None):
        """For a destination such as `%r1|%p1`, whose second part is optional."""
        one, _, other = (part.strip() for part in self.operands[0].partition("|"))
        return write(one, ptx_type or self.type, first) + write(other or "_", "pred", predicate)

    def address(self, place, size, is_write):
        address = bits(self.operands[place][1:-1].strip())
        if self.has("shared", "shared::cta"):
            return f"shared_address({address}, {size})"
        if self.has("param", "param::func", "param::entry", "local", "const"):
            return f"((u64){address})"
        return f"global_address({address}, {size}, {int(is_write)})"

    def refuse(self):
        raise NotImplementedError(f"PTX's {self.opcode} is not in tests/cupy_on_cpu/instructions.py")


def translates(*ops):
    def register(function):
        TRANSLATORS.update(dict.fromkeys(ops, function))
        return function

    return register


def translate(opcode, operands):
    i = Instruction(opcode, operands)
    if UNSUPPORTED.search(opcode):
        i.refuse()
    if i.is_float and i.op in FLOAT_OPERATIONS:
        return float_arithmetic(i)
    return TRANSLATORS.get(i.op, Instruction.refuse)(i)


def issue_slots(opcode):
    """Roughly how many of an H100's issue slots the instruction takes."""
    op, *modifiers = opcode.split(".")
    is_integer_cast = op == "cvt" and not any(modifier[0] == "f" for modifier in modifiers)
    if op in ("mov", "cvta", "not", "neg", "abs") or "param" in modifiers or is_integer_cast:
        return 0
    if op in ("div", "rem", "sqrt", "rcp") and "approx" not in modifiers:
        return 8 if "f32" in modifiers else 24
    is_long = op in ("mul", "mad", "add", "sub", "shl") and {"s64", "u64", "b64"} & set(modifiers)
    return 2 if "f64" in modifiers or is_long else 1


# Control


@translates("bra")
def branch(i):
    return f"goto label_{identifier(i.operands[0])};"


@translates("ret", "exit")
def leave(i):
    return "return;"


@translates("trap")
def trap(i):
    return 'fault("trap", 0);'


@translates("membar", "fence", "prefetch", "nanosleep")
def nothing(i):
    return ""


# Threads together

WAITING_OPS = ("bar", "barrier", "shfl", "vote", "match", "redux", "activemask")


def _exchange(kind, mask, value, lane=0, clamp=0):
    return f"exchange({kind.upper()}, {bits(mask)}, {value}, {lane}, {clamp})"


@translates("bar", "barrier")
def barrier(i):
    if i.has("warp"):
        return _exchange("ballot", i.operands[0], 0) + ";"
    # A count of threads makes it a barrier for part of the block.
    if len(i.operands) != (3 if i.has("red") else 1):
        i.refuse()
    if not i.has("red"):
        return "wait_for_block(0);"
    vote = i.read(2, "pred")
    if i.has("and"):
        return i.write(f"!wait_for_block(!{vote})")
    return i.write(f"wait_for_block({vote})" + " != 0" * bool(i.has("or")))


@translates("activemask")
def active_mask(i):
    """The lanes that reach this line together."""
    return i.write(_exchange("active", "-1", "__LINE__"))


@translates("shfl")
def shuffle(i):
    got = _exchange("shfl_" + i.has("up", "down", "bfly", "idx"), i.operands[4], i.read(1), i.read(2), i.read(3))
    return f"u64 got = {got};" + i.write_pair("got", "got >> 32")


@translates("vote")
def vote(i):
    yes, no = (_exchange("ballot", i.operands[2], negation + i.read(1, "pred")) for negation in ("", "!"))
    results = {"ballot": yes, "any": f"{yes} != 0", "all": f"!{no}", "uni": f"!{yes} | !{no}"}
    return i.write(results[i.has(*results)])


@translates("match")
def match(i):
    alike = _exchange("match", i.operands[2], i.read(1))
    if i.has("any"):
        return i.write(alike, "b32")
    everyone = _exchange("ballot", i.operands[2], 1)
    return f"u32 alike = {alike}, all = alike == {everyone};" + i.write_pair("all ? alike : 0", "all", "b32")


@translates("redux")
def reduce_warp(i):
    if i.is_float:
        i.refuse()
    return i.write(_exchange("redux_" + i.has("add", "min", "max", "and", "or", "xor"), i.operands[2], i.read(1)))


# Memory


@translates("ld", "ldu")
def load(i):
    targets = elements(i.operands[0])
    source = f"{integer(i.type)}* from = (void*){i.address(1, i.size * len(targets), False)};"
    return source + "".join(f"{identifier(to)} = from[{place}];" for place, to in enumerate(targets) if to != "_")


@translates("st")
def store(i):
    values = elements(i.operands[1])
    target = f"{unsigned(i.type)}* to = (void*){i.address(0, i.size * len(values), True)};"
    return target + "".join(f"to[{place}] = {bits(value)};" for place, value in enumerate(values))


@translates("cp")
def copy_to_shared(i):
    """The copy is done at once, so its groups and waits have nothing to do."""
    if not i.has("ca", "cg"):
        return ""
    target, source, size, *given = (bits(operand.strip("[] ")) for operand in i.operands)
    if given and i.operands[3].startswith("%p"):
        i.refuse()
    count = given[0] if given else size
    return (
        f"void* to = (void*)shared_address({target}, {size}); __builtin_memset(to, 0, {size});"
        f'if ({count} && {source} % {size}) fault("misaligned address", {source});'
        f"for (u32 n = 0; n < {count}; n++) ((u8*)to)[n] = *(u8*)global_address({source} + n, 1, 0);"
    )


@translates("atom", "red")
def atomic(i):
    if i.has("v2", "v4", "v8"):
        i.refuse()
    if i.op == "red":
        i.operands = ["_", *i.operands]
    old, given = read("old", i.type), i.read(2)
    results = {op: f"{old} {operator} {given}" for op, operator in OPERATORS.items()} | {
        "min": f"MIN({old}, {given})",
        "max": f"MAX({old}, {given})",
        "inc": f"{old} >= {given} ? 0 : {old} + 1",
        "dec": f"{old} == 0 || {old} > {given} ? {given} : {old} - 1",
        "exch": given,
        "cas": f"{old} == {given} ? {i.read(-1)} : {old}",
    }
    place = f"{unsigned(i.type)} *place = (void*){i.address(1, i.size, True)}, v_old = *place, v_new;"
    return place + write("new", i.type, results[i.has(*results)]) + "*place = v_new;" + i.write(old)


@translates("cvta")
def convert_address(i):
    if i.has("shared", "shared::cta"):
        return i.write(f"{i.read(1)} {'-' if i.has('to') else '+'} (u64)block.shared")
    return i.write(i.read(1))


@translates("isspacep")
def is_in_space(i):
    start, size = ("arena", "ARENA_BYTES") if i.has("global") else ("(u64)block.shared", "block.all_shared")
    return i.write(f"{i.read(1, 'u64')} - {start} < {size}", "pred") if i.has("global", "shared") else i.refuse()


# Moves, comparisons and conversions


@translates("mov")
def move(i):
    targets, sources = map(elements, i.operands)
    step = i.width // max(len(targets), len(sources))
    if len(targets) > 1:
        parts = (write(target, f"b{step}", f"whole >> {step * place}") for place, target in enumerate(targets))
        return f"{unsigned(i.type)} whole = {bits(sources[0])};" + "".join(parts)
    if len(sources) > 1:
        parts = (f"({unsigned(i.type)}){read(part, f'b{step}')} << {step * n}" for n, part in enumerate(sources))
        return i.write(" | ".join(parts), f"b{i.width}")
    if i.is_float and "." not in sources[0]:
        return f"{identifier(targets[0])} = {bits(sources[0])};"
    return write(targets[0], i.type, read(sources[0], i.type))


@translates("selp")
def select(i):
    plain = f"b{i.width}"
    return i.write(f"{i.read(3, 'pred')} ? {i.read(1, plain)} : {i.read(2, plain)}", plain)


@translates("setp", "set")
def compare(i):
    how, compared = i.modifiers[0], i.types[-1]
    x, y = i.read(1, compared), i.read(2, compared)
    unordered = f"__builtin_isunordered({x}, {y})"
    if how in ("nan", "num"):
        holds = "!" * (how == "num") + unordered
    elif how not in COMPARISONS:
        holds = f"{unordered} || {x} {COMPARISONS[how.removesuffix('u')]} {y}"
    elif how == "ne" and compared[0] == "f":
        holds = f"{x} < {y} || {x} > {y}"
    else:
        holds = f"{x} {COMPARISONS[how]} {y}"
    logic = i.has("and", "or", "xor")
    also = f"{OPERATORS[logic]} {i.read(3, 'pred')}" if logic else ""
    if i.op == "set":
        return i.write(f"(({holds}) {also}) ? {1 if i.is_float else -1} : 0")
    return f"int holds = {holds};" + i.write_pair(f"holds {also}", f"!holds {also}", "pred")


@translates("testp")
def classify(i):
    tests = {"finite": "isfinite", "infinite": "isinf", "notanumber": "isnan", "normal": "isnormal"}
    if i.has("number"):
        return i.write(f"!__builtin_isnan({i.read(1)})", "pred")
    return i.write(f"!!__builtin_{tests.get(i.modifiers[0]) or i.refuse()}({i.read(1)})", "pred")


@translates("cvt")
def convert(i):
    source = i.types[1]
    x = i.read(1, source)
    if to_whole := i.has(*TO_WHOLE):
        x = f"__builtin_{TO_WHOLE[to_whole]}{'f' * (source != 'f64')}({x})"
    if i.is_float:
        mode = i.has("rz", "rm", "rp")
        return i.write(f"ROUNDED({mode}, {i.type}, __typeof__({x}), {x}, 0, 0, x)" if mode else x)
    lowest = -(2 ** (i.width - 1)) if i.is_signed else 0
    highest = lowest + 2**i.width - 1
    if source[0] == "f":
        for_nan = 2 ** (i.width - 1) if source == "f64" or i.width == 64 else 0
        within = f"(u64)({'s64' if i.is_signed else 'u64'})x"
        limited = f"x != x ? {for_nan}ul : x <= {lowest}.0 ? {lowest}ul : x >= {highest}.0 ? {highest}ul : {within}"
        return f"__auto_type x = {x};" + i.write(limited)
    return i.write(f"MAX((s128){lowest + 1} - 1, MIN((s128){highest}ul, (s128){x}))" if i.has("sat") else x)


# Arithmetic


def float_arithmetic(i):
    expression = FLOAT_OPERATIONS[i.op].format(f="f" * (i.type == "f32"))
    if i.op == "div" and i.has("approx"):
        expression = "x * (1 / y)"
    if i.has("NaN"):
        expression = f'x != x || y != y ? __builtin_nanf("") : {expression}'
    values = [i.read(place) for place in range(1, len(i.operands))]
    if mode := i.has("rz", "rm", "rp"):
        return i.write(f"ROUNDED({mode}, {i.type}, {i.type}, {', '.join([*values, '0', '0'][:3])}, {expression})")
    named = ", ".join(f"{name} = {value}" for name, value in zip("xyz", values, strict=False))
    return f"{i.type} {named};" + i.write(expression)


def _with_carry(i, x, operator, y):
    carry = "carry" if i.op.endswith("c") else 0
    total = f"u128 total = (u128)({unsigned(i.type)})({x}) {operator} ({unsigned(i.type)}){y} {operator} {carry};"
    return total + f"carry = total >> {i.width} & 1;" * bool(i.has("cc")) + i.write("total")


@translates(*OPERATORS, "addc", "subc")
def combine(i):
    operator = OPERATORS[i.op.removesuffix("c")]
    if i.has("sat"):
        return i.write(f"MAX(-0x80000000l, MIN(0x7fffffffl, (s64){i.read(1)} {operator} {i.read(2)}))")
    if i.op.endswith("c") or i.has("cc"):
        return _with_carry(i, i.read(1), operator, i.read(2))
    return i.write(f"{i.read(1)} {operator} {i.read(2)}")


@translates("mul", "mad", "madc")
def multiply(i):
    wide = f"{'s' if i.is_signed else 'u'}{2 * i.width}"
    product = f"({wide}){i.read(1)} * ({wide}){i.read(2)}"
    product = {"wide": product, "hi": f"({product} >> {i.width})", "lo": f"(u64){i.read(1)} * (u64){i.read(2)}"}
    product, result = product[i.has(*product)], wide if i.has("wide") else i.type
    if i.op == "madc" or i.has("cc"):
        return _with_carry(i, product, "+", i.read(3))
    return i.write(f"{product} + {i.read(3, result)}" if i.op == "mad" else product, result)


@translates("mul24", "mad24")
def multiply_24_bits(i):
    x, y = (f"(s64)extract_field({i.read(place)}, 0, 24, {int(i.is_signed)})" for place in (1, 2))
    return i.write(f"({x} * {y} >> {16 if i.has('hi') else 0}) + {i.read(3) if i.op == 'mad24' else 0}")


@translates("dp4a", "dp2a")
def dot_product(i):
    count = int(i.op[2])
    step, first = 32 // count, 2 if i.has("hi") else 0
    x_type, y_type = f"{i.types[0][0]}{step}", f"{i.types[1][0]}8"
    terms = (
        f"({x_type})({i.read(1)} >> {step * n}) * ({y_type})({i.read(2)} >> {8 * (first + n)})" for n in range(count)
    )
    return i.write(" + ".join([*terms, i.read(3)]))


@translates("div", "rem")
def divide(i):
    """A GPU does not trap on these two divisors, and x86 would."""
    x, y = i.read(1), i.read(2)
    plain, by_minus_one = (f"{x} / {y}", f"-{x}") if i.op == "div" else (f"{x} % {y}", 0)
    return i.write(f"!{y} ? -1 : {int(i.is_signed)} && {y} == -1 ? {by_minus_one} : {plain}")


@translates("min", "max")
def extreme(i):
    chosen = f"{i.op.upper()}({i.read(1)}, {i.read(2)})"
    return i.write(f"MAX(0, {chosen})" if i.has("relu") else chosen)


@translates("not", "neg")
def invert(i):
    return i.write(("~" if i.op == "not" else "-") + i.read(1))


@translates("abs")
def absolute(i):
    return i.write(f"MAX({i.read(1)}, -{i.read(1)})")


@translates("sad")
def add_distance(i):
    return i.write(f"MAX({i.read(1)}, {i.read(2)}) - MIN({i.read(1)}, {i.read(2)}) + {i.read(3)}")


# Bits


@translates("shl", "shr")
def shift(i):
    x, by = i.read(1), i.read(2, "u32")
    if i.is_signed:
        return i.write(f"{x} >> MIN({by}, {i.width - 1})")
    return i.write(f"{by} >= {i.width} ? 0 : (u64){x} {'<<' if i.op == 'shl' else '>>'} {by}")


def _up_to_32(i, place):
    return f"({i.read(place, 'u32')} & 31)" if i.has("wrap") else f"MIN({i.read(place, 'u32')}, 32)"


@translates("shf")
def funnel_shift(i):
    both, by = f"((u64){i.read(2)} << 32 | {i.read(1)})", _up_to_32(i, 3)
    return i.write(f"{both} << {by} >> 32" if i.has("l") else f"{both} >> {by}")


@translates("bmsk")
def bit_mask(i):
    return i.write(f"low_bits({_up_to_32(i, 2)}) << {_up_to_32(i, 1)}")


@translates("szext")
def extend(i):
    return i.write(f"extract_field({i.read(1)}, 0, {_up_to_32(i, 2)}, {int(i.is_signed)})")


@translates("popc")
def count_ones(i):
    return i.write(f"__builtin_popcountl({i.read(1)})", "u32")


@translates("clz")
def count_leading_zeros(i):
    return i.write(f"{i.read(1)} ? __builtin_clzl({i.read(1)}) - {64 - i.width} : {i.width}", "u32")


@translates("bfind")
def find_highest_bit(i):
    place = f"__builtin_clzl(x) - {64 - i.width}" if i.has("shiftamt") else "63 - __builtin_clzl(x)"
    return f"u64 x = {i.read(1)} < 0 ? ~{i.read(1)} : {i.read(1)};" + i.write(f"x ? {place} : -1", "u32")


@translates("brev")
def reverse_bits(i):
    return i.write(f"reverse_bits({i.read(1)}) >> {64 - i.width}")


@translates("bfe")
def extract_field(i):
    return i.write(f"extract_field({i.read(1)}, {i.read(2, 'u8')}, {i.read(3, 'u8')}, {int(i.is_signed)})")


@translates("bfi")
def insert_field(i):
    return i.write(f"insert_field({i.read(1)}, {i.read(2)}, {i.read(3, 'u8')}, {i.read(4, 'u8')})")


@translates("prmt")
def permute_bytes(i):
    return i.write(f"permute_bytes({i.read(1)}, {i.read(2)}, {i.read(3)})")


@translates("lop3")
def look_up_logic(i):
    return i.write(f"look_up_logic({i.read(1)}, {i.read(2)}, {i.read(3)}, {i.read(4)})")
