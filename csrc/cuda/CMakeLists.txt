target_sources(
    ninetoothed_objects
    PRIVATE context.cpp device.cpp driver.cpp memory.cpp spare_libraries.cpp tensor_map.cpp
)
