"""The INT8 graphs as machine code, compiled at load by the LLVM inside the llvmlite wheel.

build_engines/graphs/integers.py defines the arithmetic, and these kernels must give its bits exactly.

    language.py     Python expressions that write LLVM's vector code
    multiply.py     the integer matrix product; x86.py and arm.py write its inner loop, and isa.py lists them
    numerics.py     rounding, scales and exponentials
    rows.py         norms and quantization
    products.py     the weight products
    attention.py    the key-value store and attention
    program.py      compiles the kernels, and lays out calls to them as phases of tasks
    thread_pool.py  the threads that share a program's tasks
    t5.py, bert.py  the models as such programs
"""
