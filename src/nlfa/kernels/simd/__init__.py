"""A Numba extension for SIMD lanes. Only this package touches LLVM and the internals of Numba."""
