"""Reads a GGUF file by the format's specification."""

import io
import itertools
import struct
from dataclasses import dataclass

NUMBERS = dict(zip([0, 1, 2, 3, 4, 5, 6, 7, 10, 11, 12], "BbHhIif?Qqd", strict=True))
STRING = 8


@dataclass
class Gguf:
    fields: dict
    types: dict
    data: dict


def read_gguf(path):
    stream = io.BytesIO(path.read_bytes())

    def number(code):
        return struct.unpack("<" + code, stream.read(struct.calcsize("<" + code)))[0]

    def value(kind):
        if kind in NUMBERS:
            return number(NUMBERS[kind])
        if kind == STRING:
            return stream.read(number("Q")).decode()
        inner = number("I")
        return [value(inner) for _ in range(number("Q"))]

    assert stream.read(8) == b"GGUF\3\0\0\0"
    tensors, keys = number("Q"), number("Q")
    fields = {value(STRING): value(number("I")) for _ in range(keys)}
    types, starts = {}, []
    for _ in range(tensors):
        name = value(STRING)
        stream.read(8 * number("I"))
        types[name] = number("I")
        starts.append(number("Q"))
    stream.read(-stream.tell() % 32)
    rest = stream.read()
    pieces = [rest[start:end] for start, end in itertools.pairwise([*starts, None])]
    return Gguf(fields, types, dict(zip(types, pieces, strict=True)))
