"""The types of the kernels' arguments. catalogue.py tells them to the compiler and to C++."""

from typing import Any

import triton.language as tl

# Contiguous tensors that start at a multiple of 16 bytes.
Bf16s: Any = tl.pointer_type(tl.bfloat16)
Floats: Any = tl.pointer_type(tl.float32)
Doubles: Any = tl.pointer_type(tl.float64)
Longs: Any = tl.pointer_type(tl.int64)
# Bf16s or Floats, as the kernel's row of the catalogue says.
Values: Any = tl.pointer_type(tl.void)

# Tensors that may start anywhere.
SomeFloats: Any = tl.pointer_type(tl.float32)
SomeLongs: Any = tl.pointer_type(tl.int64)

Int: Any = tl.dtype("int32")
# A multiple of 16. Unless the compiler knows that of widths, it loads one value at a time.
Width: Any = tl.dtype("int32")
Long: Any = tl.dtype("int64")
Float: Any = tl.dtype("fp32")
