"""From a schedule to the files that run it."""
