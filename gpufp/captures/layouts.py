"""`--layout`: what each axis of an array or a table of text counts."""

from dataclasses import dataclass

from gpufp.errors import UsageError

ROLES = ("bursts", "channels", "samples", "iq")


@dataclass(frozen=True)
class Layout:
    """For each axis, its roles from the slowest to the fastest.

    >>> parse_layout("bursts, IQ*samples").axes
    (('bursts',), ('iq', 'samples'))
    """

    axes: tuple[tuple[str, ...], ...]

    def __str__(self) -> str:
        return ",".join("*".join(roles) for roles in self.axes)


def parse_layout(text: object) -> Layout:
    words = [[word.strip() for word in axis.split("*")] for axis in str(text).lower().split(",")]
    axes = tuple(tuple(word if word in ROLES else f"{word}s" for word in roles) for roles in words)
    roles = [role for roles in axes for role in roles]
    is_known = set(roles) <= set(ROLES) and all(len(each) == 1 or each.count("iq") == len(each) - 1 for each in axes)
    if not is_known or roles.count("samples") != 1 or roles.count("iq") > 1 or roles.count("channels") > 1:
        raise UsageError(
            f"layout is {text!r}; name each axis, rows first, as one of {', '.join(ROLES)}. For example: samples,iq; "
            "samples,bursts; bursts,iq*samples for rows of all I then all Q; bursts,samples*iq for I and Q in turn"
        )
    return Layout(axes)
