# ninetoothed_install(). docs/shipping.md is its reference.

include_guard(GLOBAL)
cmake_policy(VERSION 3.24...4.5)

function(ninetoothed_install)
    set(caller "ninetoothed_install")
    set(flags "")
    set(single EXPORT)
    set(multiple TARGETS)
    cmake_parse_arguments(arg "" "${single}" "${multiple}" ${ARGN})
    _ninetoothed_check_arguments("${caller}" ${ARGN})
    if(NOT DEFINED arg_TARGETS OR NOT DEFINED arg_EXPORT)
        message(FATAL_ERROR "${caller}: give TARGETS <target>... and EXPORT <PackageName>.")
    elseif(
        NOT arg_EXPORT MATCHES "^[A-Za-z0-9_][A-Za-z0-9_.+-]*$"
        OR arg_EXPORT STREQUAL "NineToothed"
    )
        message(FATAL_ERROR "${caller}: \"${arg_EXPORT}\" cannot name a package. Choose another.")
    endif()

    include(GNUInstallDirs)
    foreach(target IN LISTS arg_TARGETS)
        if(NOT TARGET ${target})
            message(FATAL_ERROR "${caller}: there is no target named \"${target}\".")
        endif()
        _ninetoothed_find_neighbours(${target})
    endforeach()
    install(TARGETS ${arg_TARGETS} EXPORT ${arg_EXPORT}Targets FILE_SET HEADERS)

    get_property(known GLOBAL PROPERTY _NINETOOTHED_PACKAGE_${arg_EXPORT} SET)
    if(NOT known)
        set_property(GLOBAL PROPERTY _NINETOOTHED_PACKAGE_${arg_EXPORT} ON)
        set(folder "${CMAKE_CURRENT_BINARY_DIR}/ninetoothed_generated/${arg_EXPORT}.package")
        _ninetoothed_install_runtime("${folder}")
        _ninetoothed_install_config("${folder}" ${arg_EXPORT})
    endif()
endfunction()

# Lets an installed library or program find the runtime, wherever the prefix is moved to.
function(_ninetoothed_find_neighbours target)
    get_target_property(type ${target} TYPE)
    if(type STREQUAL "EXECUTABLE")
        file(RELATIVE_PATH way "${CMAKE_INSTALL_FULL_BINDIR}" "${CMAKE_INSTALL_FULL_LIBDIR}")
        set_property(TARGET ${target} APPEND PROPERTY INSTALL_RPATH "$ORIGIN/${way}")
    elseif(type MATCHES "^(SHARED|MODULE)_LIBRARY$")
        set_property(TARGET ${target} APPEND PROPERTY INSTALL_RPATH "$ORIGIN")
    endif()
endfunction()

function(_ninetoothed_install_runtime folder)
    _ninetoothed_runtime_headers(headers)
    install(DIRECTORY "${headers}/" TYPE INCLUDE)
    install(PROGRAMS $<TARGET_FILE:NineToothed::runtime> TYPE LIB)
    # For a plain `-lninetoothed`.
    get_property(abi GLOBAL PROPERTY _NINETOOTHED_ABI_VERSION)
    file(MAKE_DIRECTORY "${folder}")
    file(CREATE_LINK libninetoothed.so.${abi} "${folder}/libninetoothed.so" SYMBOLIC)
    install(FILES "${folder}/libninetoothed.so" TYPE LIB)

    # CMake exports a target only if those that it links, unless imported, are exported too. This
    # says so of a runtime from `add_subdirectory`. The package's config defines it, as ever.
    get_property(exported GLOBAL PROPERTY _NINETOOTHED_RUNTIME_EXPORTED)
    if(TARGET ninetoothed_runtime AND NOT exported)
        set_property(GLOBAL PROPERTY _NINETOOTHED_RUNTIME_EXPORTED ON)
        set(never COMPONENT ninetoothed_unused EXCLUDE_FROM_ALL)
        install(TARGETS ninetoothed_runtime EXPORT NineToothedRuntime LIBRARY ${never})
        install(EXPORT NineToothedRuntime NAMESPACE NineToothed:: DESTINATION . ${never})
    endif()
endfunction()

function(_ninetoothed_install_config folder package)
    include(CMakePackageConfigHelpers)
    set(destination "${CMAKE_INSTALL_LIBDIR}/cmake/${package}")
    get_property(abi GLOBAL PROPERTY _NINETOOTHED_ABI_VERSION)
    get_property(runtime_version GLOBAL PROPERTY _NINETOOTHED_VERSION)
    configure_package_config_file(
        "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/PackageConfig.cmake.in"
        "${folder}/${package}Config.cmake"
        INSTALL_DESTINATION "${destination}"
        PATH_VARS CMAKE_INSTALL_LIBDIR CMAKE_INSTALL_INCLUDEDIR
        NO_SET_AND_CHECK_MACRO
    )
    install(FILES "${folder}/${package}Config.cmake" DESTINATION "${destination}")
    install(EXPORT ${package}Targets NAMESPACE ${package}:: DESTINATION "${destination}")
    if(NOT "${PROJECT_VERSION}" STREQUAL "")
        set(file "${folder}/${package}ConfigVersion.cmake")
        write_basic_package_version_file("${file}" COMPATIBILITY SameMajorVersion)
        install(FILES "${file}" DESTINATION "${destination}")
    endif()
endfunction()
