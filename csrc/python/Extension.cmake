# The archive that `ninetoothed_add_python_module` links into a user's extension module: the
# launcher and its binding. Its properties tell that function the rest.

set(folder "${CMAKE_CURRENT_LIST_DIR}")
add_library(ninetoothed_calls OBJECT EXCLUDE_FROM_ALL)
target_sources(
    ninetoothed_calls
    PRIVATE
        "${folder}/array_types.cpp"
        "${folder}/arrays.cpp"
        "${folder}/operator.cpp"
        "${folder}/signature.cpp"
        "${folder}/streams.cpp"
        "${folder}/torch.cpp"
)
add_library(
    ninetoothed_extension
    STATIC
    EXCLUDE_FROM_ALL
    "${folder}/extension.cpp"
    $<TARGET_OBJECTS:ninetoothed_calls>
    "$<FILTER:$<TARGET_OBJECTS:ninetoothed_objects>,EXCLUDE,ninetoothed_objects\\.dir/.*binary/>"
)
foreach(target ninetoothed_calls ninetoothed_extension)
    target_include_directories(${target} PRIVATE "${folder}/.." "${folder}/../include")
    target_include_directories(${target} SYSTEM PRIVATE ${Python_INCLUDE_DIRS})
endforeach()

# By name, since the user's project may have no C++, and may be on another machine.
set(libraries ${CMAKE_CXX_IMPLICIT_LINK_LIBRARIES})
list(FILTER libraries INCLUDE REGEX "c\\+\\+")
if(NINETOOTHED_OPENMP)
    list(APPEND libraries ${OpenMP_CXX_LIB_NAMES})
endif()
list(APPEND libraries pthread m ${CMAKE_DL_LIBS})
set_property(GLOBAL PROPERTY _NINETOOTHED_EXTENSION_ARCHIVE $<TARGET_FILE:ninetoothed_extension>)
set_property(GLOBAL PROPERTY _NINETOOTHED_EXTENSION_LIBRARIES ${libraries})
set_property(GLOBAL PROPERTY _NINETOOTHED_EXTENSION_ABI ${Python_SOABI})
