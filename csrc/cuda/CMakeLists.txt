target_sources(ninetoothed_objects PRIVATE context.cpp device.cpp driver.cpp tensor_map.cpp)
