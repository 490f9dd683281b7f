"""Slow, plain NumPy versions of the kernels, which never import the package that they check."""

#: Lengths on each side of the vector widths and block sizes.
LENGTHS = (0, 1, 2, 7, 8, 9, 31, 32, 33, 255, 256, 257, 1023, 1024, 1025, 2047, 2048, 2049)
#: A length that is cut into several tasks, with a ragged end.
LONG = 131072 + 77
