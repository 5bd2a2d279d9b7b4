cmake_minimum_required(VERSION 3.24...4.5)
project(TritonWrapper LANGUAGES C)

find_package(NineToothed REQUIRED)

ninetoothed_add_operator(softmax SOURCE operators.py GRID dtype=float32)

add_executable(main main.c)
target_link_libraries(main PRIVATE softmax)
