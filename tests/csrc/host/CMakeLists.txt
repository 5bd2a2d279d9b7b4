# Programs that load the runtime only through a plugin, and do not link it themselves.
add_library(host_plugin MODULE plugin.c)
target_link_libraries(host_plugin PRIVATE NineToothed::runtime fuzzed_operators)

add_library(host_gpu_plugin MODULE gpu_plugin.cpp)
target_link_libraries(host_gpu_plugin PRIVATE NineToothed::runtime)
# GCC's unique symbols, which the C++ library's templates make, would keep it loaded.
set_target_properties(host_gpu_plugin PROPERTIES CXX_VISIBILITY_PRESET hidden)

if(NINETOOTHED_OPENMP)
    find_package(OpenMP COMPONENTS C)
endif()
set(names unloading)
if(OpenMP_C_FOUND)
    list(APPEND names forking)
endif()
foreach(name IN LISTS names)
    add_executable(test_host_${name} test_${name}.c)
    target_include_directories(test_host_${name} PRIVATE ${PROJECT_SOURCE_DIR}/csrc/include)
    target_compile_definitions(test_host_${name} PRIVATE "PLUGIN=\"$<TARGET_FILE:host_plugin>\"")
    target_link_libraries(test_host_${name} PRIVATE ${CMAKE_DL_LIBS})
    add_dependencies(test_host_${name} host_plugin)
    add_test(NAME host.${name} COMMAND test_host_${name})
    # Idle threads that spin are the ones that an unloaded library would crash.
    set_tests_properties(
        host.${name}
        PROPERTIES ENVIRONMENT "OMP_NUM_THREADS=2;GOMP_SPINCOUNT=1000000"
    )
endforeach()
target_compile_definitions(
    test_host_unloading
    PRIVATE "GPU_PLUGIN=\"$<TARGET_FILE:host_gpu_plugin>\""
)
target_link_libraries(test_host_unloading PRIVATE cuda_stand_in)
add_dependencies(test_host_unloading host_gpu_plugin)
if(OpenMP_C_FOUND)
    target_link_libraries(test_host_forking PRIVATE OpenMP::OpenMP_C)
endif()
