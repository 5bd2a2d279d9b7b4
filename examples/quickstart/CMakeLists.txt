cmake_minimum_required(VERSION 3.24...4.5)
project(Quickstart LANGUAGES C)

find_package(NineToothed REQUIRED)

ninetoothed_add_operator(swiglu SOURCE kernels/swiglu.py GRID ndim=1..2 dtype=float16,float32)
ninetoothed_add_operator(softmax SOURCE kernels/softmax.py GRID dtype=float32)
ninetoothed_add_operator(matmul SOURCE kernels/matmul.py GRID dtype=float32)

add_executable(quickstart main.c device.c)
target_link_libraries(
    quickstart
    PRIVATE swiglu softmax matmul m ${CMAKE_DL_LIBS}
)
