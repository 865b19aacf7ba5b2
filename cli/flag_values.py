"""Reads the values of flags, and says how to write one that is wrong."""

import argparse
import csv
import json
import math
import re
from collections.abc import Callable
from contextlib import suppress

_UNITS = {
    "": 1,
    "b": 1,
    "kib": 1024,
    "k": 1024,
    "mib": 1 << 20,
    "m": 1 << 20,
    "kb": 1000,
    "mb": 10**6,
}


def byte_count(text: str) -> int:
    match = re.fullmatch(r"(\d+(?:\.\d+)?) ?([a-z]*)", text.strip().lower().replace("_", ""))
    if not match or match[2] not in _UNITS:
        raise argparse.ArgumentTypeError(
            f"{text!r} is not a size; write it as 65536, 64KiB or 1MiB"
        )
    return int(float(match[1]) * _UNITS[match[2]])


def budget(text: str) -> int | dict[str, int]:
    if "=" not in text:
        return byte_count(text)
    regions = list(map(setting("REGION=SIZE, as in dtcm=16KiB"), text.split(",")))
    sizes = {name.strip(): byte_count(size) for name, size in regions}
    if len(sizes) < len(regions):
        raise argparse.ArgumentTypeError(f"{text!r} names a region twice")
    return sizes


def input_quantization(text: str) -> tuple[float, int] | None:
    if text == "auto":
        return None
    try:
        scale, zero_point = text.split(",")
        numerator, _, denominator = scale.partition("/")
        return float(numerator) / float(denominator or 1), int(zero_point)
    except (ValueError, ZeroDivisionError):
        raise argparse.ArgumentTypeError(
            f"{text!r} is not SCALE,ZERO_POINT, as in 1/255,-128"
        ) from None


def setting(form: str) -> Callable[[str], tuple[str, str]]:
    def parse(text: str) -> tuple[str, str]:
        name, equals, value = text.rpartition("=")
        if not equals:
            raise argparse.ArgumentTypeError(f"{text!r} is not {form}")
        return name, value

    return parse


def input_shape(text: str) -> tuple[str, tuple[int, ...]]:
    name, sizes = setting("NAME=SIZES, as in audio=1,512")(text)
    if not re.fullmatch(r"(\d+([,x]\d+)*)?", sizes):
        raise argparse.ArgumentTypeError(f"{sizes!r} is not a shape; write it as 1,3,96,96")
    return name, tuple(map(int, re.findall(r"\d+", sizes)))


def constant(text: str) -> tuple[str, object]:
    name, value = setting("NAME=VALUE, as in rate=16000")(text)
    try:
        return name, json.loads(value.lower())
    except ValueError:
        raise argparse.ArgumentTypeError(
            f"{value!r} is not a number, true, false, or a list such as [1,2]"
        ) from None


def fed_back(text: str) -> tuple[str, int | str]:
    name, output = setting("INPUT=OUTPUT, as in h=1")(text)
    return name, int(output) if re.fullmatch(r"-?[0-9]+", output) else output


def names(text: str) -> list[str]:
    listed = [name.strip() for name in next(csv.reader([text], skipinitialspace=True), [])]
    if not listed or not all(listed) or len(set(listed)) < len(listed):
        raise argparse.ArgumentTypeError(f"{text!r} is not a list of different names, as in x,y,z")
    return listed


def value_range(text: str) -> tuple[float, float]:
    with suppress(ValueError):
        low, high = map(float, text.split(","))
        if low != high and math.isfinite(high - low):
            return low, high
    raise argparse.ArgumentTypeError(f"{text!r} is not LOW,HIGH, as in 0,255")
