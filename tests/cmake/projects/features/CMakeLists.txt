cmake_minimum_required(VERSION 3.24)
project(Features LANGUAGES C)

set(CMAKE_C_STANDARD 99)
set(CMAKE_C_EXTENSIONS OFF)
add_compile_options(-Wall -Wextra -Wpedantic -Werror)

find_package(NineToothed 0.1 REQUIRED)

ninetoothed_add_operator(
    operators
    NAME awkward
    SOURCE copy.py
    GRID "dtype = Float32, torch.int32, fp32" mode=add,subtract num_warps=2
    DTYPE_KEYS infini
    BACKENDS cpu
)
add_subdirectory(more)

ninetoothed_add_operator(
    archive
    NAME loose
    MODULE operators.double
    PYTHON_PATH library
    PREMAKE premake_double
    BACKENDS cpu
    UNCHECKED_SHAPES
    STATIC
)

add_executable(main main.c)
target_link_libraries(main operators archive)
