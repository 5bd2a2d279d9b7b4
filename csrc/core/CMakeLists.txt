target_sources(ninetoothed_objects PRIVATE error.cpp)
