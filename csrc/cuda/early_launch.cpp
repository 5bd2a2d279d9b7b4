#include "cuda/early_launch.hpp"

#include <cstdlib>
#include <string_view>

namespace ninetoothed::cuda {
namespace {

// Earlier code lacks the instruction that waits, and earlier drivers cannot capture such a launch.
constexpr int first_architecture = 90, first_driver = 12030;

// CUlaunchAttribute.
struct Attribute {
    int kind = 6; // CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION
    alignas(8) int value[16] = {1};
};

// CUlaunchConfig.
struct Configuration {
    LaunchShape shape;
    NineToothedStream stream;
    Attribute *attributes;
    unsigned attribute_count;
};

static_assert(sizeof(Attribute) == 72 && sizeof(Configuration) == 56);

} // namespace

bool can_launch_early(const Driver &driver, int architecture) noexcept {
    const char *setting = std::getenv("NINETOOTHED_OVERLAP_STEPS");
    int version;
    return architecture >= first_architecture && !(setting && std::string_view(setting) == "0") &&
           driver.LaunchKernelEx && driver.DriverGetVersion &&
           driver.DriverGetVersion(&version) == 0 && version >= first_driver;
}

Status launch_early(const Driver &driver, Function kernel, const LaunchShape &shape,
                    NineToothedStream stream, void **parameters) noexcept {
    Attribute attribute;
    const Configuration configuration = {shape, stream, &attribute, 1};
    return driver.LaunchKernelEx(&configuration, kernel, parameters, nullptr);
}

} // namespace ninetoothed::cuda
