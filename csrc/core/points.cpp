#include "core/points.hpp"

#include "core/array.hpp"
#include "core/error.hpp"

#include <algorithm>
#include <functional>
#include <numeric>

namespace ninetoothed::core {
namespace {

uint64_t mix(uint64_t hash, int value) {
    return (hash + static_cast<uint32_t>(value) + 1) * 0x9e3779b97f4a7c15;
}

uint64_t hash_keys(const int *keys, size_t count) {
    return std::accumulate(keys, keys + count, uint64_t{0}, mix);
}

template <typename Table, typename Suits>
const Point *look_up(const Table &table, uint64_t hash, Suits suits) {
    auto row = std::partition_point(table.begin(), table.end(),
                                    [hash](const auto &each) { return each.first < hash; });
    for (; row != table.end() && row->first == hash; ++row) {
        if (suits(*row->second)) {
            return row->second;
        }
    }
    return nullptr;
}

bool has_fixed_sizes(const Parameter &parameter, const NineToothedArray &array) {
    for (size_t axis = 0; axis < parameter.shape.size(); ++axis) {
        const int64_t size = parameter.shape[axis];
        if (size != Parameter::any_size && (!array.shape || array.shape[axis] != size)) {
            return false;
        }
    }
    return true;
}

void append(std::string &list, const std::string &item, const char *separator = ", ") {
    list += (list.empty() ? "" : separator) + item;
}

std::string describe_shape(const Parameter &parameter) {
    std::string sizes;
    for (const int64_t size : parameter.shape) {
        append(sizes, size == Parameter::any_size ? "any" : std::to_string(size));
    }
    return "(" + sizes + (parameter.shape.size() == 1 ? ",)" : ")");
}

// Each text once, in order.
std::string distinct(const std::vector<const Point *> &points,
                     const std::function<std::string(const Point &)> &describe) {
    constexpr size_t most_shown = 32;
    std::vector<std::string> seen;
    std::string list;
    for (const Point *point : points) {
        const std::string text = describe(*point);
        if (std::find(seen.begin(), seen.end(), text) != seen.end()) {
            continue;
        }
        if (seen.size() == most_shown) {
            return list + ", and more";
        }
        append(list, seen.emplace_back(text));
    }
    return list;
}

std::vector<const Point *> all_points(const Record &record) {
    std::vector<const Point *> points;
    for (const Point &point : record.points) {
        points.push_back(&point);
    }
    return points;
}

// `keys` has one key for each of `positions` in the grid.
[[gnu::cold]] NineToothedResult refuse_keys(const Record &record,
                                            const std::vector<const Point *> &points,
                                            const std::vector<int> &positions, const int *keys) {
    std::string given;
    for (const int position : positions) {
        append(given, record.grid[position].name + "=" + std::to_string(*keys++));
    }
    const std::string built = distinct(points, [&](const Point &point) {
        std::string list;
        for (const int position : positions) {
            append(list, std::to_string(point.keys[position]));
        }
        return "(" + list + ")";
    });
    return fail(NINETOOTHED_NOT_IMPLEMENTED, "%s was not built for the keys (%s), only for %s",
                record.name.c_str(), given.c_str(), built.c_str());
}

} // namespace

PointIndex::PointIndex(const Record &record)
    : record_(record),
      any_rank_(std::all_of(record.specializations.begin(), record.specializations.end(),
                            [](const Specialization &each) { return each.broadcasts; })) {
    for (size_t slot = 0; slot < record.slots.size(); ++slot) {
        if (record.slots[slot].type == Slot::Type::array) {
            arrays_.push_back(static_cast<int>(slot));
        }
    }
    for (size_t position = 0; position < record.grid.size(); ++position) {
        if (record.grid[position].open) {
            open_.push_back(static_cast<int>(position));
        }
    }
    for (const Point &point : record.points) {
        uint64_t hash = 0;
        for (const int position : open_) {
            hash = mix(hash, point.keys[position]);
        }
        for (const int slot : arrays_) {
            const Parameter &array = record.specializations[point.specialization].parameters[slot];
            hash =
                mix(mix(hash, array.dtype), any_rank_ ? 0 : static_cast<int>(array.shape.size()));
        }
        by_arguments_.emplace_back(hash, &point);
        by_keys_.emplace_back(hash_keys(point.keys.data(), point.keys.size()), &point);
    }
    std::sort(by_arguments_.begin(), by_arguments_.end());
    std::sort(by_keys_.begin(), by_keys_.end());
}

NineToothedResult PointIndex::find(const int *keys, const Point *&point) const {
    point = look_up(by_keys_, hash_keys(keys, record_.grid.size()), [keys](const Point &each) {
        return std::equal(each.keys.begin(), each.keys.end(), keys);
    });
    if (point) {
        return NINETOOTHED_SUCCESS;
    }
    std::vector<int> positions(record_.grid.size());
    std::iota(positions.begin(), positions.end(), 0);
    return refuse_keys(record_, all_points(record_), positions, keys);
}

NineToothedResult PointIndex::find(const void *const *arguments, const int *open_keys,
                                   const Point *&point) const {
    uint64_t hash = hash_keys(open_keys, open_.size());
    for (const int slot : arrays_) {
        const auto *array = static_cast<const NineToothedArray *>(arguments[slot]);
        if (!array) {
            return refuse(arguments, open_keys);
        }
        hash = mix(mix(hash, array->dtype), any_rank_ ? 0 : array->ndim);
    }
    point = any_rank_ ? find_by_output_rank(hash, arguments, open_keys)
                      : look_up(by_arguments_, hash, [&](const Point &each) {
                            return suits(each, arguments, open_keys);
                        });
    return point ? NINETOOTHED_SUCCESS : refuse(arguments, open_keys);
}

// The points with these dtypes and keys nearly always hold the same kernel. In case `premake` made
// them differ, the one that was declared with the outputs' rank comes first.
const Point *PointIndex::find_by_output_rank(uint64_t hash, const void *const *arguments,
                                             const int *open_keys) const {
    const Point *first = nullptr;
    const Point *best = look_up(by_arguments_, hash, [&](const Point &point) {
        if (!suits(point, arguments, open_keys)) {
            return false;
        }
        first = first ? first : &point;
        return std::all_of(arrays_.begin(), arrays_.end(), [&](int slot) {
            const Parameter &array = record_.specializations[point.specialization].parameters[slot];
            const int rank = static_cast<const NineToothedArray *>(arguments[slot])->ndim;
            return !array.written || array.shape.size() == size_t(rank);
        });
    });
    return best ? best : first;
}

bool PointIndex::suits(const Point &point, const void *const *arguments,
                       const int *open_keys) const {
    const std::vector<Parameter> &parameters =
        record_.specializations[point.specialization].parameters;
    for (const int slot : arrays_) {
        const auto &array = *static_cast<const NineToothedArray *>(arguments[slot]);
        const Parameter &parameter = parameters[slot];
        const bool has_rank = any_rank_ || parameter.shape.size() == size_t(array.ndim);
        if (parameter.dtype != array.dtype || !has_rank || !has_fixed_sizes(parameter, array)) {
            return false;
        }
    }
    for (const int position : open_) {
        if (point.keys[position] != *open_keys++) {
            return false;
        }
    }
    return true;
}

// Narrows the points by rank, dtype, fixed sizes and keys, and blames the step that leaves none.
[[gnu::cold]] NineToothedResult PointIndex::refuse(const void *const *arguments,
                                                   const int *open_keys) const {
    using Array = NineToothedArray;
    const auto array_in = [&](int slot) { return static_cast<const Array *>(arguments[slot]); };
    for (const int slot : arrays_) {
        ArrayLayout layout;
        NINETOOTHED_TRY(check_layout(record_.slots[slot].name.c_str(), array_in(slot), layout));
    }

    const struct {
        NineToothedResult result;
        const char *noun;
        bool (*agrees)(const Parameter &, const Array &);
        std::string (*given)(const Array &);
        std::string (*built)(const Parameter &);
    } steps[] = {
        {NINETOOTHED_BAD_TENSOR_SHAPE, "ranks",
         [](const Parameter &built, const Array &given) {
             return built.shape.size() == size_t(given.ndim);
         },
         [](const Array &given) { return std::to_string(given.ndim); },
         [](const Parameter &built) { return std::to_string(built.shape.size()); }},
        {NINETOOTHED_BAD_TENSOR_DTYPE, "dtypes",
         [](const Parameter &built, const Array &given) { return built.dtype == given.dtype; },
         [](const Array &given) { return std::string(data_type_name(given.dtype)); },
         [](const Parameter &built) { return std::string(data_type_name(built.dtype)); }},
        {NINETOOTHED_BAD_TENSOR_SHAPE, "shapes", has_fixed_sizes,
         [](const Array &given) { return std::string(format_sizes(given.shape, given.ndim).text); },
         describe_shape},
    };

    std::vector<const Point *> points = all_points(record_);
    for (const auto &step : steps) {
        if (any_rank_ && step.result == NINETOOTHED_BAD_TENSOR_SHAPE) {
            continue;
        }
        const auto parameter = [&](const Point &point, int slot) -> const Parameter & {
            return record_.specializations[point.specialization].parameters[slot];
        };
        std::vector<const Point *> left;
        std::copy_if(points.begin(), points.end(), std::back_inserter(left),
                     [&](const Point *point) {
                         return std::all_of(arrays_.begin(), arrays_.end(), [&](int slot) {
                             return step.agrees(parameter(*point, slot), *array_in(slot));
                         });
                     });
        if (!left.empty()) {
            points = std::move(left);
            continue;
        }
        std::string given;
        for (const int slot : arrays_) {
            append(given, record_.slots[slot].name + ": " + step.given(*array_in(slot)));
        }
        const std::string built = distinct(points, [&](const Point &point) {
            std::string list;
            for (const int slot : arrays_) {
                append(list, step.built(parameter(point, slot)));
            }
            return "(" + list + ")";
        });
        return fail(step.result, "%s was not built for the %s (%s), only for %s",
                    record_.name.c_str(), step.noun, given.c_str(), built.c_str());
    }
    return refuse_keys(record_, points, open_, open_keys);
}

std::string describe_point(const Record &record, const Point &point) {
    std::string values;
    for (size_t position = 0; position < record.grid.size(); ++position) {
        for (const GridParameter::Value &value : record.grid[position].values) {
            if (value.key == point.keys[position]) {
                append(values, record.grid[position].name + "=" + value.spelling);
            }
        }
    }
    return values.empty() ? record.name : record.name + "(" + values + ")";
}

} // namespace ninetoothed::core
