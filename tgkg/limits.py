"""Sizes past which input is refused, and the range of exponents."""

from tgkg.errors import InputError

MAX_ROWS = 200_000_000
MAX_ENTITIES = 16_000_000  # ranks are counted in float32, which is exact up to 2**24
MAX_RELATIONS = 16_000  # entities² × 2 relations must fit an int64 key
MAX_LINE_BYTES = 1_000_000
MAX_UNROLLED_FACTS = 100_000_000
MAX_UNROLLED_STEPS = 10_000_000  # of one interval

LEAST_EXPONENT = -60  # lower ones give denormal floats, on which a CPU is very slow


def require_within(count: int, limit: int, what: str, advice: str) -> None:
    """Refuses a ``count`` above ``limit``."""
    if count > limit:
        raise InputError(f"Too many {what}: {count:,}, and the limit is {limit:,}. {advice}")
