# Installs the CMake package into the wheel.

include(CMakePackageConfigHelpers)
find_package(Python 3.11 REQUIRED COMPONENTS Interpreter)
set(python_name "python${Python_VERSION_MAJOR}.${Python_VERSION_MINOR}")

if(SKBUILD_STATE STREQUAL "editable")
    set(modules_folder "${CMAKE_CURRENT_SOURCE_DIR}")
else()
    set(modules_folder [[${CMAKE_CURRENT_LIST_DIR}]])
    install(
        DIRECTORY ./
        DESTINATION cmake
        FILES_MATCHING
        PATTERN "*.cmake"
        PATTERN "PackageConfig.*"
    )
endif()

foreach(property ABI_VERSION EXTENSION_ABI EXTENSION_LIBRARIES)
    get_property(${property} GLOBAL PROPERTY _NINETOOTHED_${property})
endforeach()

set(config "${CMAKE_CURRENT_BINARY_DIR}/NineToothedConfig.cmake")
set(locator "${CMAKE_CURRENT_BINARY_DIR}/locator/NineToothedConfig.cmake")
set(version "${CMAKE_CURRENT_BINARY_DIR}/NineToothedConfigVersion.cmake")
configure_file(NineToothedConfig.cmake.in "${config}" @ONLY)
configure_file(NineToothedLocator.cmake.in "${locator}" @ONLY)
write_basic_package_version_file("${version}" COMPATIBILITY SameMajorVersion)

install(EXPORT NineToothedTargets NAMESPACE NineToothed:: DESTINATION cmake)
install(FILES "${config}" "${version}" DESTINATION cmake)
install(FILES "${locator}" "${version}" DESTINATION "${SKBUILD_DATA_DIR}/share/cmake/NineToothed")
