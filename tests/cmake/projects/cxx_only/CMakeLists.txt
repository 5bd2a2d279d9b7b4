cmake_minimum_required(VERSION 3.24)
project(CxxOnly LANGUAGES CXX)

set(CMAKE_INTERPROCEDURAL_OPTIMIZATION ON)
add_compile_options(-Wall -Wextra -Werror -ffast-math)

find_package(NineToothed REQUIRED)

ninetoothed_add_operator(negate SOURCE negate.py BACKENDS cpu STATIC)

add_executable(main main.cpp)
target_link_libraries(main PRIVATE negate)
