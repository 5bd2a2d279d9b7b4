foreach(name IN ITEMS faults kept memory threads)
    add_executable(test_promises_${name} test_${name}.cpp)
    target_link_libraries(test_promises_${name} PRIVATE NineToothed::runtime cuda_stand_in)
    add_test(NAME promises.${name} COMMAND test_promises_${name})
    set_tests_properties(
        promises.${name}
        PROPERTIES
            ENVIRONMENT "OMP_NUM_THREADS=2;OMP_WAIT_POLICY=passive;STAND_IN_GPUS=90 80"
            SKIP_RETURN_CODE 77
    )
endforeach()

add_test(
    NAME promises.exports
    COMMAND
        "${CMAKE_COMMAND}" "-DNM=${CMAKE_NM}" "-DLIBRARY=$<TARGET_SONAME_FILE:ninetoothed_runtime>"
        -P "${CMAKE_CURRENT_SOURCE_DIR}/test_exports.cmake"
)
