# ninetoothed_add_test(). docs/testing.md is its reference.

include_guard(GLOBAL)
cmake_policy(VERSION 3.24...4.5)

function(ninetoothed_add_test target)
    set(caller "ninetoothed_add_test(${target})")
    set(flags "")
    set(single NAME REFERENCE)
    set(multiple "")
    cmake_parse_arguments(arg "" "${single}" "" ${ARGN})
    _ninetoothed_operators_of("${caller}" ${target} operators)
    _ninetoothed_check_arguments("${caller}" ${ARGN})
    if(NOT DEFINED arg_REFERENCE)
        message(FATAL_ERROR "${caller}: give REFERENCE <function>, from the operator's module.")
    endif()
    list(LENGTH operators count)
    if(NOT DEFINED arg_NAME AND count EQUAL 1)
        set(arg_NAME ${operators})
    elseif(NOT DEFINED arg_NAME)
        set(arg_NAME ${target})
    endif()
    if(NOT arg_NAME IN_LIST operators)
        list(JOIN operators ", " operators)
        message(FATAL_ERROR "${caller}: give the NAME of one of its operators: ${operators}.")
    endif()

    # Python cannot load an archive.
    set(library ${target})
    get_target_property(type ${target} TYPE)
    if(type STREQUAL "STATIC_LIBRARY")
        set(library ${target}_${arg_NAME}_for_tests)
        if(NOT TARGET ${library})
            add_library(${library} MODULE)
            target_link_libraries(${library} PRIVATE NineToothed::runtime m)
            _ninetoothed_take_operator_code(${library} ${target} ${arg_NAME})
        endif()
    endif()

    _ninetoothed_command(command)
    _ninetoothed_operator_folder(${target} ${arg_NAME} folder)
    include("${folder}/sweep.cmake")
    get_property(options GLOBAL PROPERTY _NINETOOTHED_OPTIONS_OF_${arg_NAME})
    get_property(directory GLOBAL PROPERTY _NINETOOTHED_DIRECTORY_OF_${arg_NAME})
    foreach(device IN LISTS sweep_devices)
        set(name ${arg_NAME}.${device})
        if(TEST ${name})
            set(name ${arg_NAME}.${arg_REFERENCE}.${device})
        endif()
        add_test(
            NAME ${name}
            COMMAND
                ${command} _test ${options} --library=$<TARGET_FILE:${library}>
                --reference=${arg_REFERENCE} --device=${device}
            WORKING_DIRECTORY "${directory}"
        )
        set_tests_properties(${name} PROPERTIES SKIP_RETURN_CODE 77 LABELS "ninetoothed;${device}")
        if(CMAKE_CROSSCOMPILING AND NOT CMAKE_SYSTEM_PROCESSOR STREQUAL CMAKE_HOST_SYSTEM_PROCESSOR)
            set_tests_properties(${name} PROPERTIES DISABLED ON)
        endif()
    endforeach()
endfunction()
