cmake_minimum_required(VERSION 3.24...4.5)
project(TritonKernel LANGUAGES C)

find_package(NineToothed REQUIRED)
enable_testing()

ninetoothed_add_operator(
    scale_rows
    SOURCE scale_rows.py
    KERNEL scale_rows_kernel
    GRID dtype=float16,float32 BLOCK=512
)
ninetoothed_add_test(scale_rows REFERENCE reference)

add_executable(main main.c)
target_link_libraries(main PRIVATE scale_rows)
