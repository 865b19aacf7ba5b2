"""Writes debian.json: the packages of Debian 12 that make up each tool, with their hashes.

Usage: lock_debian.py MIRROR
"""

import email
import json
import lzma
import re
import sys
from email.message import Message
from pathlib import Path
from urllib.request import urlopen

_TOOLS = {
    "arm_gcc": [
        "binutils-arm-none-eabi",
        "gcc-arm-none-eabi",
        "libnewlib-arm-none-eabi",
        "libstdc++-arm-none-eabi-newlib",
    ],
    "python": ["python3.11-minimal", "libpython3.11-stdlib", "python3-distutils", "python3-pip"],
    "qemu": ["qemu-system-arm"],
}
# Whatever the machine's own compiler builds must find these as new as it expects.
_FROM_THE_MACHINE = {"libc6", "libgcc-s1", "libstdc++6"}


def _index(mirror: str, architecture: str) -> dict[str, Message]:
    with urlopen(f"{mirror}/dists/bookworm/main/binary-{architecture}/Packages.xz") as response:
        stanzas = lzma.decompress(response.read()).decode().strip().split("\n\n")
    return {entry["Package"]: entry for entry in map(email.message_from_string, stanzas)}


def _with_libraries(names: list[str], index: dict[str, Message]) -> list[Message]:
    """The packages, and the libraries that they depend on."""
    found: dict[str, Message] = {}
    waiting = list(names)
    while waiting:
        name = waiting.pop()
        if name not in found and name not in _FROM_THE_MACHINE:
            found[name] = index[name]
            waiting += re.findall(r"(?:^|, )(z?lib[\w.+-]+)", index[name].get("Depends", ""))
    return list(found.values())


def _pinned(index: dict[str, Message]) -> dict[str, dict[str, str]]:
    return {
        tool: {
            package["Filename"]: package["SHA256"]
            for package in _with_libraries([*names, "patchelf"], index)
        }
        for tool, names in _TOOLS.items()
    }


if __name__ == "__main__":
    mirror = sys.argv[1].rstrip("/")
    lock = {f"linux-{name}": _pinned(_index(mirror, name)) for name in ("amd64", "arm64")}
    text = json.dumps(lock, indent=1, sort_keys=True)
    Path(__file__).with_name("debian.json").write_text(text + "\n")
