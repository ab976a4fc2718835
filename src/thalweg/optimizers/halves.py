"""float16 to float32 and back by integer arithmetic, for processors with no instruction for it.

The float unit itself rounds and rescales subnormal numbers.
"""

from collections.abc import Callable

from thalweg.graph.emitter import Emitter, Lanes

_SHIFT = 13  # bits of fraction that float16 lacks
_REBIAS = (127 - 15) << 23
_INFINITY, _HALF_INFINITY, _HALF_QUIET = 0xFF << 23, 0x7C00, 0x200
_OVERFLOWS, _SMALLEST_NORMAL = (127 + 16) << 23, (127 - 14) << 23
_ONE_HALF = (127 - 1) << 23  # beside 0.5, a float32's last bit is a subnormal float16's


def widened(code: Emitter, count: int, stored: str) -> str:
    words, reals = Lanes("i32", count), Lanes("float", count)
    op, choose = _arithmetic(code, words)
    bits = code.let(f"zext {words.of('i16')} {stored} to {words}")
    size = op("and", bits, 0x7FFF)
    lifted = code.let(f"bitcast {words} {op('or', size, _ONE_HALF)} to {reals}")
    subnormal = code.let(f"fsub {reals} {lifted}, {reals.literal(0.5)}")
    shifted = op("shl", size, _SHIFT)
    wide = choose(size, _HALF_INFINITY, op("add", shifted, _REBIAS), op("or", shifted, _INFINITY))
    wide = choose(size, 0x400, code.let(f"bitcast {reals} {subnormal} to {words}"), wide)
    signed = op("or", wide, op("shl", op("and", bits, 0x8000), 16))
    return code.let(f"bitcast {words} {signed} to {reals}")


def narrowed(code: Emitter, count: int, value: str) -> str:
    """Rounded to the nearest, with ties to even."""
    words, reals = Lanes("i32", count), Lanes("float", count)
    op, choose = _arithmetic(code, words)
    bits = code.let(f"bitcast {reals} {value} to {words}")
    size = op("and", bits, 0x7FFFFFFF)
    positive = code.let(f"bitcast {words} {size} to {reals}")
    lifted = code.let(f"fadd {reals} {positive}, {reals.literal(0.5)}")
    subnormal = op("sub", code.let(f"bitcast {reals} {lifted} to {words}"), _ONE_HALF)
    odd = op("and", op("lshr", size, _SHIFT), 1)
    normal = op("lshr", op("add", op("add", size, 0xFFF - _REBIAS), odd), _SHIFT)
    infinity, nan = (words.repeat("i32", _HALF_INFINITY | quiet) for quiet in (0, _HALF_QUIET))
    half = choose(size, _OVERFLOWS, normal, choose(size, _INFINITY + 1, infinity, nan))
    half = choose(size, _SMALLEST_NORMAL, subnormal, half)
    signed = op("or", half, op("and", op("lshr", bits, 16), 0x8000))
    return code.let(f"trunc {words} {signed} to {words.of('i16')}")


def _arithmetic(code: Emitter, words: Lanes) -> tuple[Callable[..., str], Callable[..., str]]:
    def op(name: str, a: str, b: str | int) -> str:
        return code.let(f"{name} {words} {a}, {words.repeat('i32', b) if type(b) is int else b}")

    def choose(size: str, limit: int, below: str, otherwise: str) -> str:
        test = op("icmp ult", size, limit)
        return code.let(f"select {words.of('i1')} {test}, {words} {below}, {words} {otherwise}")

    return op, choose
