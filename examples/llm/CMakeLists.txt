cmake_minimum_required(VERSION 3.24...4.5)
project(LanguageModel LANGUAGES CXX)

find_package(NineToothed REQUIRED)

# run.py sets both. Only what this device and this model need is built.
set(DEVICE cpu CACHE STRING "cpu or cuda")
set(MODEL "" CACHE STRING "The fields of `Model` in operators.py, as in width=576;heads=9")
if(NOT MODEL)
    message(FATAL_ERROR "MODEL is not set. run.py reads it from a model, and builds this project.")
endif()

foreach(name embed layer predict choose)
    ninetoothed_add_operator(
        operators
        NAME ${name}
        SOURCE operators.py
        PREMAKE premake_${name}
        GRID ${MODEL}
        BACKENDS ${DEVICE}
        CPU_LEVEL native
    )
endforeach()

add_executable(llm main.cpp device.cpp weights.cpp)
target_compile_features(llm PRIVATE cxx_std_17)
target_link_libraries(llm PRIVATE operators ${CMAKE_DL_LIBS})
