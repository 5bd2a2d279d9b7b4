target_sources(ninetoothed_objects PRIVATE device.cpp level.cpp openmp_host.cpp threads.cpp)

if(NINETOOTHED_OPENMP)
    find_package(OpenMP COMPONENTS CXX)
    if(OpenMP_CXX_FOUND)
        target_link_libraries(ninetoothed_objects PUBLIC OpenMP::OpenMP_CXX)
    endif()
endif()
