# ninetoothed_add_python_module(). docs/shipping.md is its reference.
#
# The module is the operators' generated sources, a generated file that lists them, and an archive
# of the launcher and its binding. So the project needs neither C++ nor Python's headers.

include_guard(GLOBAL)
cmake_policy(VERSION 3.24...4.5)

function(ninetoothed_add_python_module name)
    set(caller "ninetoothed_add_python_module(${name})")
    set(flags "")
    set(single "")
    set(multiple OPERATORS)
    cmake_parse_arguments(arg "" "" "${multiple}" ${ARGN})
    if(name STREQUAL "OPERATORS" OR NOT name MATCHES "^[A-Za-z_][A-Za-z0-9_]*$")
        message(
            FATAL_ERROR
            "${caller}: the first argument is the module's name: ASCII letters, digits and "
            "underscores. Where it is installed decides its package."
        )
    elseif(TARGET ${name})
        message(
            FATAL_ERROR
            "${caller}: there is already a target of that name. Choose another, such as _${name}."
        )
    endif()
    _ninetoothed_check_arguments("${caller}" ${ARGN})
    if(NOT DEFINED arg_OPERATORS)
        message(FATAL_ERROR "${caller}: give OPERATORS <target>...")
    endif()
    foreach(target IN LISTS arg_OPERATORS)
        _ninetoothed_operators_of("${caller}" ${target} operators)
    endforeach()

    _ninetoothed_check_runtime_links("${caller}")
    foreach(property ARCHIVE LIBRARIES ABI)
        get_property(extension_${property} GLOBAL PROPERTY _NINETOOTHED_EXTENSION_${property})
    endforeach()
    if(NOT extension_ARCHIVE)
        message(
            FATAL_ERROR
            "${caller}: Python's headers were not found when NineToothed was added. Install them, "
            "or set Python_EXECUTABLE to an interpreter that has them."
        )
    endif()
    foreach(wanted IN ITEMS ${SKBUILD_SOABI} ${Python_SOABI})
        if(NOT wanted STREQUAL extension_ABI)
            message(
                FATAL_ERROR
                "${caller}: the project is for ${wanted}, and NineToothed was built for "
                "${extension_ABI}. Install ninetoothed-cmake for the project's Python, and leave "
                "`wheel.py-api` unset: the module does not use the stable ABI."
            )
        endif()
    endforeach()

    set(folder "${CMAKE_CURRENT_BINARY_DIR}/ninetoothed_generated/${name}.module")
    file(
        CONFIGURE
        OUTPUT "${folder}/exports.map"
        CONTENT "{ global: PyInit_${name}; local: *; };\n"
    )
    add_library(${name} MODULE)
    set_target_properties(
        ${name}
        PROPERTIES
            PREFIX ""
            SUFFIX ".${extension_ABI}.so"
            DEBUG_POSTFIX ""
            LINK_LIBRARIES "${extension_ARCHIVE};${extension_LIBRARIES}"
            _NINETOOTHED_OPERATOR_TARGETS "${arg_OPERATORS}"
            _NINETOOTHED_MODULE_FOLDER "${folder}"
    )
    _ninetoothed_runtime_headers(headers)
    target_include_directories(${name} PRIVATE "${headers}")
    # With all else hidden, two modules never meet each other's operators or runtime.
    target_link_options(${name} PRIVATE -Xlinker "--version-script=${folder}/exports.map")
    if(TARGET ninetoothed_extension)
        add_dependencies(${name} ninetoothed_extension)
    endif()

    # Last of all, as the targets may yet get more operators, and the module is yet to be installed.
    cmake_language(
        EVAL CODE
            "cmake_language(DEFER DIRECTORY [==[${CMAKE_SOURCE_DIR}]==] CALL
            _ninetoothed_finish_python_module ${name})"
    )
endfunction()

function(_ninetoothed_finish_python_module name)
    get_target_property(targets ${name} _NINETOOTHED_OPERATOR_TARGETS)
    get_target_property(folder ${name} _NINETOOTHED_MODULE_FOLDER)
    get_target_property(binary_folder ${name} BINARY_DIR)
    list(REMOVE_DUPLICATES targets)
    set(folders "")
    foreach(target IN LISTS targets)
        get_target_property(operators ${target} _NINETOOTHED_OPERATORS)
        foreach(operator IN LISTS operators)
            _ninetoothed_take_operator_code(${name} ${target} ${operator})
        endforeach()
        get_target_property(more ${target} _NINETOOTHED_FOLDERS)
        list(APPEND folders ${more})
    endforeach()

    set(stub "${binary_folder}/${name}.pyi")
    set(options
        --name
        ${name}
        --source
        "${folder}/module.c"
        --stub
        "${stub}"
    )
    _ninetoothed_generate(errors "${folder}" _module ${options} ${folders})
    if(NOT errors STREQUAL "")
        message(FATAL_ERROR "The module ${name} cannot be generated.\n${errors}")
    endif()
    # No build rule writes these, so `clean` must leave them.
    _ninetoothed_add_source(${name} "${folder}/module.c")

    # The stub follows the module to wherever `install(TARGETS)` has put it.
    set(code
        [=[
        foreach(installed IN LISTS CMAKE_INSTALL_MANIFEST_FILES)
            cmake_path(GET installed FILENAME file_name)
            if(file_name STREQUAL "$<TARGET_FILE_NAME:@name@>")
                cmake_path(GET installed PARENT_PATH destination)
                file(INSTALL [==[@stub@]==] DESTINATION "${destination}")
            endif()
        endforeach()
        ]=]
    )
    string(CONFIGURE "${code}" code @ONLY)
    install(CODE "${code}" ALL_COMPONENTS)
endfunction()
