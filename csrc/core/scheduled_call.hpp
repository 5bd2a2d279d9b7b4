// The calls that go through a schedule: all those of an operator function, and all with a
// workspace. Each thread keeps its recent schedules.
#pragma once

#include "core/arguments.hpp"
#include "core/operator.hpp"
#include "core/schedule.hpp"

namespace ninetoothed::core {

// Memory that the caller of `<op>_run_in` lends.
struct Workspace {
    void *memory;
    size_t bytes;
};

// With no workspace, the call finds its own.
NineToothedResult run_scheduled(const Operator &op, const Point &point, NineToothedStream stream,
                                RunArguments arguments, const Workspace *workspace);
NineToothedResult run_scheduled(const Operator &op, const Point &point, NineToothedStream stream,
                                LaunchArguments arguments);

// Arrays with no data count as aligned, and as apart from all others.
NineToothedResult measure_workspace(const Operator &op, const Point &point, RunArguments arguments,
                                    size_t &bytes);

} // namespace ninetoothed::core
