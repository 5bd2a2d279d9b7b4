#include "core/tuning.hpp"

namespace ninetoothed::core {
namespace {

// The entries that apply are the device's own architecture's. With none of those and no untuned
// code, any will do: the attempt to load its kernel then says what the library was built for.
class Applicable {
public:
    Applicable(const Specialization &specialization, const Program &program, int device_type,
               int architecture) noexcept
        : device_type_(device_type), architecture_(architecture) {
        const auto &entries = specialization.tuned;
        const auto &choices = program.choices[device_type];
        const auto &paths = specialization.paths;
        const auto is_untuned = [&](const Path &each) {
            return each.device == device_type && each.candidate == 0;
        };
        any_architecture_ =
            std::none_of(paths.begin(), paths.end(), is_untuned) &&
            std::none_of(entries.begin(), entries.end(), *this) &&
            std::all_of(choices.begin(), choices.end(),
                        [](const Program::Choice &each) { return each.variant->candidate != 0; });
    }

    bool operator()(const TunedEntry &entry) const noexcept {
        return entry.device == device_type_ &&
               (any_architecture_ || entry.architecture == architecture_);
    }

private:
    int device_type_, architecture_;
    bool any_architecture_ = false;
};

// The product of the factors by which the sizes differ, so that half is as far as double.
double distance(const TunedEntry &entry, const Program &program, const int64_t *registers) {
    double product = 1;
    for (size_t slot = 0; slot < entry.shapes.size(); ++slot) {
        const int64_t *size = registers + program.inputs[slot];
        for (const int64_t tuned : entry.shapes[slot]) {
            const int64_t given = std::max<int64_t>(*++size, 1);
            product *= static_cast<double>(std::max(given, tuned)) /
                       static_cast<double>(std::min(given, tuned));
        }
    }
    return product;
}

} // namespace

const TunedEntry *nearest_entry(const Specialization &specialization, const Program &program,
                                const int64_t *registers, int device_type,
                                int architecture) noexcept {
    const Applicable applies(specialization, program, device_type, architecture);
    const TunedEntry *nearest = nullptr;
    double least = 0;
    for (const TunedEntry &entry : specialization.tuned) {
        if (applies(entry)) {
            const double own = distance(entry, program, registers);
            if ((entry.reach == 0 || own <= double(entry.reach)) && (!nearest || own < least)) {
                nearest = &entry;
                least = own;
            }
        }
    }
    return nearest;
}

bool is_reachable(const Specialization &specialization, const Program &program, int candidate,
                  int device_type, int architecture) noexcept {
    const Applicable applies(specialization, program, device_type, architecture);
    const auto &entries = specialization.tuned;
    const auto takes_all = [&](const TunedEntry &each) { return applies(each) && !each.reach; };
    if (admits(nullptr, candidate) && std::none_of(entries.begin(), entries.end(), takes_all)) {
        return true;
    }
    return std::any_of(entries.begin(), entries.end(), [&](const TunedEntry &entry) {
        return applies(entry) && admits(&entry, candidate);
    });
}

} // namespace ninetoothed::core
