"""What a power cut or a bad disk makes of a file's bytes."""

import random


def zeroed(content):
    return bytes(len(content))


def holed(content):
    """Zeros in the middle, as when a later block reached the disk and an earlier one did not."""
    third = len(content) // 3
    return content[:third] + bytes(third) + content[2 * third :]


def cut(content):
    return content[: len(content) // 2]


def garbled(content):
    return random.Random(0).randbytes(len(content))


DAMAGE = {damage.__name__: damage for damage in (zeroed, holed, cut, garbled)}
