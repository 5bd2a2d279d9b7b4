cmake_minimum_required(VERSION 3.24...4.5)
project(DecoderBlock LANGUAGES CXX)

find_package(Python REQUIRED COMPONENTS Interpreter)
find_package(NineToothed REQUIRED)

function(add_kernel name)
    ninetoothed_add_operator(
        kernels
        NAME ${name}
        MODULE ninetoothed.kernels.${name}
        GRID dtype=float32 ${ARGN}
    )
endfunction()

add_kernel(rms_norm ndim=2)
add_kernel(addmm)
add_kernel(rotary_embedding ndim=3)
add_kernel(attention head_size=64 causal=true)
add_kernel(swiglu ndim=2)

add_executable(decoder_block main.cpp memory.cpp)
target_compile_features(decoder_block PRIVATE cxx_std_17)
target_link_libraries(decoder_block PRIVATE kernels ${CMAKE_DL_LIBS})

enable_testing()
foreach(device cpu cuda)
    add_test(
        NAME ${device}
        COMMAND
            Python::Interpreter "${CMAKE_CURRENT_SOURCE_DIR}/check.py" $<TARGET_FILE:decoder_block>
            ${device}
    )
    set_tests_properties(${device} PROPERTIES SKIP_RETURN_CODE 77)
endforeach()
