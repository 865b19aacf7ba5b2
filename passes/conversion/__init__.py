"""The table of converters, one file per operator family, and the driver that walks a graph."""
