find_package(Threads REQUIRED)

# Builds all the programs of this folder, and nothing that they do not need.
add_custom_target(binary_tests)

# add_binary_test(<source> [EACH_LEVEL])
function(add_binary_test source)
    string(REGEX REPLACE "^test_|\\..*" "" name ${source})
    add_executable(test_binary_${name} ${source})
    target_link_libraries(test_binary_${name} PRIVATE NineToothed::runtime Threads::Threads)
    add_dependencies(binary_tests test_binary_${name})

    set(levels best)
    if("EACH_LEVEL" IN_LIST ARGN)
        set(levels baseline avx2 avx512)
    endif()
    foreach(level IN LISTS levels)
        # Three threads share work unevenly. They sleep while they wait, for hosts with fewer cores.
        set(environment OMP_NUM_THREADS=3 OMP_WAIT_POLICY=passive)
        set(test binary.${name})
        if(NOT level STREQUAL "best")
            list(APPEND environment NINETOOTHED_CPU_LEVEL=${level})
            string(APPEND test .${level})
        endif()
        add_test(NAME ${test} COMMAND test_binary_${name})
        set_tests_properties(${test} PROPERTIES ENVIRONMENT "${environment}" SKIP_RETURN_CODE 77)
    endforeach()
endfunction()

add_binary_test(test_allocation.cpp)
add_binary_test(test_custom.cpp EACH_LEVEL)
add_binary_test(test_interface.c)
add_binary_test(test_layouts.cpp EACH_LEVEL)
add_binary_test(test_plan.cpp)
add_binary_test(test_process.cpp)

# The runtime does not export the planner.
set(csrc ${PROJECT_SOURCE_DIR}/csrc)
target_sources(
    test_binary_plan
    PRIVATE ${csrc}/core/array.cpp ${csrc}/core/error.cpp ${csrc}/core/plan.cpp
)
target_include_directories(test_binary_plan PRIVATE ${csrc})
