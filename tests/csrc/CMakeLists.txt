set(CMAKE_C_STANDARD 99)
set(CMAKE_CXX_STANDARD 17)

add_subdirectory(binary)
add_subdirectory(launcher)
add_subdirectory(fuzz)
add_subdirectory(host)
add_subdirectory(promises)
