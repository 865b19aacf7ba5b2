"""The `cortex-m` command."""
