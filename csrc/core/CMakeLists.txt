target_sources(ninetoothed_objects PRIVATE error.cpp)
target_sources(ninetoothed_objects PRIVATE tuning.cpp)
target_sources(ninetoothed_objects PRIVATE array.cpp dlpack.cpp plan.cpp)
target_sources(
    ninetoothed_objects
    PRIVATE
        arguments.cpp
        broadcast.cpp
        call.cpp
        call_messages.cpp
        entry_points.cpp
        frozen.cpp
        input_copy.cpp
        json.cpp
        operator.cpp
        points.cpp
        program.cpp
        program_compiler.cpp
        record.cpp
        scalar.cpp
        walk.cpp
)
