"""Drops what torchao prints as it is imported, about things that no user can act on."""

import logging
import warnings

_NOISE = {
    "torchao": ("Failed to load", "Skipping import of cpp extensions"),
    "torch.utils._pytree": ("is an Enum subclass",),
}


def silence_import_noise() -> None:
    # From Python 3.12, when torchao was installed without bytecode.
    warnings.filterwarnings("ignore", ".*invalid escape sequence", SyntaxWarning, ".*torchao")
    for name, phrases in _NOISE.items():
        logging.getLogger(name).addFilter(
            lambda record, phrases=phrases: not any(p in record.getMessage() for p in phrases)  # type: ignore[misc]
        )
