target_sources(ninetoothed_objects PRIVATE error.cpp)
target_sources(ninetoothed_objects PRIVATE array.cpp dlpack.cpp plan.cpp)
