// What the readers of a launch record's parts share. All of it throws Malformed.
#pragma once

#include "core/json.hpp"

namespace ninetoothed::core {

template <typename Read>
auto read_each(const Json &list, Read read) {
    std::vector<decltype(read(list))> rows;
    rows.reserve(list.items().size());
    for (const Json &item : list.items()) {
        rows.push_back(read(item));
    }
    return rows;
}

inline std::vector<int> read_positions(const Json &list, size_t table_size) {
    return read_each(list, [&](const Json &item) { return item.position(table_size); });
}

template <typename Result, size_t count>
Result read_word(const Json &json, const char *const (&words)[count]) {
    const std::string word = json.string();
    for (size_t index = 0; index < count; ++index) {
        if (word == words[index]) {
            return static_cast<Result>(index);
        }
    }
    throw Malformed("\"" + word + "\" is unknown");
}

} // namespace ninetoothed::core
