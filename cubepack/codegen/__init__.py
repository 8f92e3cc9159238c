"""Describing a kernel, and writing it out as C++. Nothing here compiles or touches a device."""
