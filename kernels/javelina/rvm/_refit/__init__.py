"""The second stages, whose prior is the kernel's own."""
