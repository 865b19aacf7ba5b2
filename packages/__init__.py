"""An output folder's C, as a library for Arduino, PlatformIO or a CMSIS-Pack tool."""
