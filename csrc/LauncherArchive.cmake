# libninetoothed_launcher.a, which is copied beside GPU code that is generated without CMake. It is
# the runtime less the binary operators and OpenMP, so it needs only the C and C++ libraries.

set(left_out "ninetoothed_objects\\.dir/.*(binary/|cpu/(openmp_host|threads)\\.cpp)")
add_library(
    ninetoothed_launcher
    STATIC
    cpu/threads.cpp
    "$<FILTER:$<TARGET_OBJECTS:ninetoothed_objects>,EXCLUDE,${left_out}>"
)
target_include_directories(ninetoothed_launcher PRIVATE include .)
install(TARGETS ninetoothed_launcher ARCHIVE DESTINATION lib)
