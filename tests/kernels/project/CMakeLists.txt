cmake_minimum_required(VERSION 3.24)
project(library LANGUAGES C)

find_package(NineToothed REQUIRED)

ninetoothed_add_operator(
    library
    NAME rms_norm
    MODULE ninetoothed.kernels.rms_norm
    GRID ndim=2 dtype=float16
    ${OPTIONS}
)
ninetoothed_add_operator(
    library
    NAME matmul
    MODULE ninetoothed.kernels.matmul
    GRID dtype=float16 block_size_n=256
    ${OPTIONS}
)
