"""The makers' own builds of the tools, by host: each one's address, folder and SHA-256."""

_ARM = "https://developer.arm.com/-/media/Files/downloads/gnu/12.2.rel1/binrel/%s.tar.xz"
_PYTHON = (
    "https://github.com/astral-sh/python-build-standalone/releases/download/20241016/" +
    "cpython-3.11.10+20241016-%s-install_only.tar.gz"
)

def _arm(host, sha256):
    name = "arm-gnu-toolchain-12.2.rel1-%s-arm-none-eabi" % host
    return struct(url = _ARM % name, folder = name, sha256 = sha256)

def _python(host, sha256):
    return struct(url = _PYTHON % host, folder = "python", sha256 = sha256)

RELEASES = {
    "arm_gcc": {
        "linux-amd64": _arm("x86_64", "84be93d0f9e96a15addd490b6e237f588c641c8afdf90e7610a628007fc96867"),
        "linux-arm64": _arm("aarch64", "7ee332f7558a984e239e768a13aed86c6c3ac85c90b91d27f4ed38d7ec6b3e8c"),
        "mac-amd64": _arm("darwin-x86_64", "00c0eeb57ae92332f216151ac66df6ba17d2d3b306dac86f4006006f437b2902"),
        "mac-arm64": _arm("darwin-arm64", "21a9e875250bcb0db8df4cb23dd43c94c00a1d3b98ecba9cdd6ed51586b12248"),
    },
    "python": {
        "linux-amd64": _python("x86_64-unknown-linux-gnu", "8b50a442b04724a24c1eebb65a36a0c0e833d35374dbdf9c9470d8a97b164cd9"),
        "linux-arm64": _python("aarch64-unknown-linux-gnu", "803e49259280af0f5466d32829cd9d65a302b0226e424b3f0b261f9daf6aee8f"),
        "mac-amd64": _python("x86_64-apple-darwin", "1e23ffe5bc473e1323ab8f51464da62d77399afb423babf67f8e13c82b69c674"),
        "mac-arm64": _python("aarch64-apple-darwin", "5a69382da99c4620690643517ca1f1f53772331b347e75f536088c42a4cf6620"),
    },
    # QEMU's makers publish only its source.
    "qemu": {},
}
