"""PTX's types and operands as C. A register holds bits, whatever type an instruction reads it as."""

import re

TYPES = {*(kind + bits for kind in "bus" for bits in ("8", "16", "32", "64")), "f16", "f32", "f64", "pred", "b128"}
LANE = "(thread->number & 31)"
SPECIAL = {
    f"%{register}.{axis}": f"{field}[{place}]"
    for register, field in (
        ("tid", "thread->index"),
        ("ntid", "block.size"),
        ("ctaid", "block.index"),
        ("nctaid", "block.grid"),
    )
    for place, axis in enumerate("xyz")
} | {
    "WARP_SZ": "32",
    "%laneid": LANE,
    "%warpid": "(thread->number >> 5)",
    "%lanemask_eq": f"(1u << {LANE})",
    "%lanemask_lt": f"((1u << {LANE}) - 1)",
    "%lanemask_le": f"((2u << {LANE}) - 1)",
    "%lanemask_gt": f"(~1u << {LANE})",
    "%lanemask_ge": f"(~0u << {LANE})",
    "%dynamic_smem_size": "(block.all_shared - block.static_shared)",
}


def size_of(ptx_type):
    return 1 if ptx_type == "pred" else 4 if ptx_type.endswith("16x2") else int(ptx_type[1:]) // 8


def unsigned(ptx_type):
    return f"u{8 * size_of(ptx_type)}"


def integer(ptx_type):
    return ptx_type if ptx_type[0] == "s" else unsigned(ptx_type)


def identifier(name):
    return "v_" + re.sub(r"\W", "_", name)


def split(text):
    """At the commas that are outside brackets."""
    return [part.strip() for part in re.findall(r"(?:\{[^}]*\}|\[[^\]]*\]|\([^)]*\)|[^,])+", text) if part.strip()]


def elements(operand):
    return split(operand[1:-1]) if operand[0] == "{" else [operand]


def bits(operand):
    if operand in SPECIAL:
        return SPECIAL[operand]
    if operand[0] == "!":
        return "!" + bits(operand[1:])
    if re.fullmatch(r"0[fF][0-9a-fA-F]{8}|0[dD][0-9a-fA-F]{16}", operand):
        return f"0x{operand[2:]}ul"
    if re.fullmatch(r"-?(0x[0-9a-fA-F]+|\d+)U?", operand):
        return f"({operand.rstrip('U')}ul)"
    if found := re.fullmatch(r"generic\((.*)\)", operand):
        return bits(found[1])
    if found := re.fullmatch(r"([\w$%]+)\s*\+\s*(-?\d+)", operand):
        return f"({bits(found[1])} + ({found[2]}))"
    return identifier(operand)


def read(operand, ptx_type):
    if ptx_type == "pred":
        return f"(({bits(operand)}) != 0)"
    if ptx_type[0] != "f":
        return f"(({integer(ptx_type)}){bits(operand)})"
    if re.fullmatch(r"-?\d+\.\d*", operand):
        return f"(({ptx_type}){operand})"
    return f"as_{ptx_type}({bits(operand)})"


def write(operand, ptx_type, expression):
    if operand == "_":
        return ""
    if ptx_type == "pred":
        return f"{identifier(operand)} = ({expression}) & 1;"
    convert = f"bits_of_{ptx_type}" if ptx_type[0] == "f" else f"({integer(ptx_type)})"
    return f"{identifier(operand)} = {convert}({expression});"
