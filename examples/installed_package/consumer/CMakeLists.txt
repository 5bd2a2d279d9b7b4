# This project needs only a C compiler and the installed package: no Python, and no NineToothed.
cmake_minimum_required(VERSION 3.24...4.5)
project(Consumer LANGUAGES C)

find_package(Blend 1.0 REQUIRED)

add_executable(consumer main.c)
target_link_libraries(consumer PRIVATE Blend::lerp Blend::relu ${CMAKE_DL_LIBS})
