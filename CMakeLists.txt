cmake_minimum_required(VERSION 3.24...4.5)

file(STRINGS python/ninetoothed/_version.py version_line)
string(REGEX MATCH "[0-9]+\\.[0-9]+\\.[0-9]+" version "${version_line}")
project(NineToothed VERSION ${version} LANGUAGES C CXX)

option(NINETOOTHED_BUILD_TESTS "Build the C and C++ tests" OFF)
option(NINETOOTHED_OPENMP "Thread the CPU code with OpenMP, where the compiler has it" ON)
option(NINETOOTHED_WARNINGS_AS_ERRORS "Fail the build on a compiler warning" OFF)

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
    set(CMAKE_BUILD_TYPE Release CACHE STRING "The kind of build" FORCE)
elseif(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
    # The build type is the parent project's to choose, but its default would leave loops slow.
    add_compile_options(-O3)
endif()

set(CMAKE_COMPILE_WARNING_AS_ERROR ${NINETOOTHED_WARNINGS_AS_ERRORS})
add_compile_options(-Wall -Wextra)

include(cmake/NineToothedFunctions.cmake)

add_subdirectory(csrc)

if(SKBUILD AND PROJECT_IS_TOP_LEVEL)
    add_subdirectory(cmake)
endif()

if(NINETOOTHED_BUILD_TESTS)
    enable_testing()
    add_subdirectory(tests/csrc)
endif()
