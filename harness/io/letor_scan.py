"""The compiled scanner of LETOR text: one pass from bytes to a dense block of features."""

import numpy as np

from harness.arrays import Array
from harness.jit import inline, kernel

FINE, BAD_LABEL, BAD_FEATURE, REPEATED_FEATURE, TOO_NARROW = range(5)
_NEWLINE, _SPACE, _HASH, _PLUS, _MINUS, _POINT, _ZERO, _COLON, _E = b"\n #+-.0:e"
_LOWER_CASE = 32
_QID, _NULL, _NAN, _INF = (tuple(word) for word in (b"qid:", b"null", b"nan", b"inf"))
_POWERS = np.array([float(10**power) for power in range(309)])


@kernel
def scan(text: Array, features: Array, labels: Array, marks: Array, seen: Array) -> tuple[int, int, int, int]:
    """Fill a row for each line that has data. `text` ends with a newline.

    A row of `marks` holds the line number and where the query id and the comment start and stop.
    `seen` notes the last row to have each feature. Returns the status, the rows filled, the byte at
    which the scan stopped, and the feature index that it stopped at.
    """
    at = row = line = 0
    while at < len(text):
        at = _skip_blanks(text, at)
        if not _ends_data(text[at]):
            labels[row], after = _number(text, at)
            if after < 0:
                return BAD_LABEL, row, at, 0
            at = _skip_blanks(text, after)
            marks[row, 0] = line
            if _spells(text, at, _QID):
                marks[row, 1] = at = at + 4
                while text[at] > _SPACE:
                    at += 1
                marks[row, 2] = at
                at = _skip_blanks(text, at)
            while not _ends_data(text[at]):
                index, colon = 0, at
                while 0 <= text[colon] - _ZERO <= 9:
                    index = min(index * 10 + text[colon] - _ZERO, 1 << 50)
                    colon += 1
                if colon == at or text[colon] != _COLON:
                    return BAD_FEATURE, row, at, 0
                if index >= len(seen):
                    return TOO_NARROW, row, at, index
                if seen[index] == row:
                    return REPEATED_FEATURE, row, at, index
                seen[index] = row
                features[row, index], after = _number(text, colon + 1)
                if after < 0:
                    return BAD_FEATURE, row, at, index
                at = _skip_blanks(text, after)
            marks[row, 3] = at
            marks[row, 4] = _line_end(text, at)
            row += 1
        at = _line_end(text, at) + 1
        line += 1
    return FINE, row, at, 0


@kernel
def gather(text: Array, starts: Array, offsets: Array) -> Array:
    """Slices of the text, laid end to end at the offsets."""
    joined = np.empty(offsets[-1], np.uint8)
    for item in range(len(starts)):
        for byte in range(offsets[item + 1] - offsets[item]):
            joined[offsets[item] + byte] = text[starts[item] + byte]
    return joined


@inline
def _number(text: Array, at: int) -> tuple[float, int]:
    """The number that starts at a byte, and the byte after it; -1 if it is no number."""
    sign = -1.0 if text[at] == _MINUS else 1.0
    at += text[at] == _MINUS or text[at] == _PLUS
    start, digits, power, points = at, 0, 0, 0
    while 0 <= text[at] - _ZERO <= 9 or text[at] == _POINT:
        if text[at] == _POINT:
            points += 1
        elif digits < 10**17:
            digits = digits * 10 + text[at] - _ZERO
            power -= points
        else:
            power += 1 - points
        at += 1
    if at == start:
        return _word(text, at, sign)
    if points > 1 or at - start == points:
        return 0.0, -1
    if text[at] | _LOWER_CASE == _E:
        direction = -1 if text[at + 1] == _MINUS else 1
        at += 1 + (text[at + 1] == _MINUS or text[at + 1] == _PLUS)
        start, exponent = at, 0
        while 0 <= text[at] - _ZERO <= 9:
            exponent = min(exponent * 10 + text[at] - _ZERO, 9999)
            at += 1
        if at == start:
            return 0.0, -1
        power += direction * exponent
    scale = _POWERS[min(abs(power), 308)]
    value = digits * scale if power > 0 else digits / scale
    return sign * value, at if text[at] <= _SPACE or text[at] == _HASH else -1


@kernel
def _word(text: Array, at: int, sign: float) -> tuple[float, int]:
    stop = at
    while text[stop] > _SPACE and text[stop] != _HASH:
        stop += 1
    if (stop - at == 4 and _spells(text, at, _NULL)) or (stop - at == 3 and _spells(text, at, _NAN)):
        return np.nan, stop
    return sign * np.inf, stop if stop - at in (3, 8) and _spells(text, at, _INF) else -1


@inline
def _spells(text: Array, at: int, word: tuple[int, ...]) -> bool:
    for letter in word:
        if text[at] | _LOWER_CASE != letter:
            return False
        at += 1
    return True


@inline
def _skip_blanks(text: Array, at: int) -> int:
    while text[at] == _SPACE or text[at] == 9:
        at += 1
    return at


@inline
def _ends_data(byte: int) -> bool:
    return (byte == _NEWLINE) | (byte == _HASH)


@inline
def _line_end(text: Array, at: int) -> int:
    while text[at] != _NEWLINE:
        at += 1
    return at
