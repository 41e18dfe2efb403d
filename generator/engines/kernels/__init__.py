"""The INT8 graphs as machine code, compiled at load by the LLVM inside the llvmlite wheel.

build_engines/graphs/integers.py defines the arithmetic, and these kernels must give its bits exactly.

    language.py   Python expressions that write LLVM's vector code
    isa.py        the instruction sets, and the integer matrix product that each one runs
    numerics.py   rounding, scales and exponentials
    products.py   embedding, quantization and the weight products
    attention.py  the key-value store and attention
    program.py    compiles the kernels, and lays out calls to them as phases of tasks
    thread_pool.py  the threads that share a program's tasks
    model.py      T5 as two such programs
"""
