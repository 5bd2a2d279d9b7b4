// Finding the point of the grid that a call asks for.
#pragma once

#include "core/record.hpp"

#include <utility>

namespace ninetoothed::core {

class PointIndex {
public:
    // The record must outlive the index.
    explicit PointIndex(const Record &record);

    // For `<op>_run`: by the arrays' ranks, dtypes and fixed sizes, and the open keys. The arrays
    // need not have been checked.
    NineToothedResult find(const void *const *arguments, const int *open_keys,
                           const Point *&point) const;

    // For `launch_<op>`: by all the keys.
    NineToothedResult find(const int *keys, const Point *&point) const;

    size_t open_key_count() const noexcept { return open_.size(); }
    const std::vector<int> &array_slots() const noexcept { return arrays_; }

private:
    // Sorted by hash.
    using Table = std::vector<std::pair<uint64_t, const Point *>>;

    bool suits(const Point &point, const void *const *arguments, const int *open_keys) const;
    const Point *find_by_output_rank(uint64_t hash, const void *const *arguments,
                                     const int *open_keys) const;
    NineToothedResult refuse(const void *const *arguments, const int *open_keys) const;

    const Record &record_;
    // Whether every point broadcasts, and so takes any ranks.
    const bool any_rank_;
    // The slots that hold an array, and the grid parameters that are open.
    std::vector<int> arrays_, open_;
    Table by_arguments_, by_keys_;
};

// "scale(ndim=2, dtype=fp32)".
std::string describe_point(const Record &record, const Point &point);

} // namespace ninetoothed::core
