cmake_minimum_required(VERSION 3.24...4.5)
project(custom_binary LANGUAGES CXX)

# Your functor's loops are compiled here, so they need the optimiser.
if(NOT CMAKE_BUILD_TYPE)
    set(CMAKE_BUILD_TYPE Release)
endif()

find_package(NineToothed REQUIRED)

add_executable(custom_binary main.cpp)
target_compile_features(custom_binary PRIVATE cxx_std_17)
target_link_libraries(custom_binary PRIVATE NineToothed::runtime)
