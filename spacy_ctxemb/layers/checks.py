"""Checks on the arguments of architectures, made when the config is read."""

from ..errors import CtxembError

PRECISIONS = ("float32", "float16", "int8")


def check_precision(precision: str) -> str:
    if precision not in PRECISIONS:
        raise CtxembError(f"precision is one of {', '.join(PRECISIONS)}, not {precision!r}.")
    return precision


def check_sizes(**sizes: int | None) -> None:
    for name, size in sizes.items():
        if size is not None and size < 1:
            raise CtxembError(f"{name} must be at least 1, not {size}.")


def check_rates(**rates: float | None) -> None:
    for name, rate in rates.items():
        if rate is not None and not 0 <= rate < 1:
            raise CtxembError(f"{name} must be at least 0 and below 1, not {rate}.")
