"""The compiled inner loops of the batch fits. A finished fit is evaluated without them.

They are written as plain loops because numba compiles those several times faster than array
expressions, and because a fit's arrays are so small that each temporary would cost more than the
arithmetic.
"""
