"""Drops the messages that torchao logs as it is imported, about things that no user can act on."""

import logging

_NOISE = {
    "torchao": ("Failed to load", "Skipping import of cpp extensions"),
    "torch.utils._pytree": ("is an Enum subclass",),
}


def silence_import_noise() -> None:
    for name, phrases in _NOISE.items():
        logging.getLogger(name).addFilter(
            lambda record, phrases=phrases: not any(p in record.getMessage() for p in phrases)  # type: ignore[misc]
        )
