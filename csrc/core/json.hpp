// A strict reader for the JSON that our generator writes: integers only, and no white space.
#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

namespace ninetoothed::core {

// The text is not JSON, or is not what was expected of it.
struct Malformed : std::runtime_error {
    using std::runtime_error::runtime_error;
};

// Each accessor throws Malformed if the value is of another kind.
class Json {
public:
    // The text must outlive the result.
    static Json parse(const char *text);

    bool is_null() const { return kind_ == Kind::null; }
    bool boolean() const;
    int64_t integer(int64_t least = INT64_MIN, int64_t most = INT64_MAX) const;
    // A position in a table of `size` rows.
    int position(size_t size) const;
    std::string string() const;
    const std::vector<Json> &items() const;
    const Json &item(size_t index) const;
    const Json &operator[](std::string_view key) const;
    // Null if the object lacks the key.
    const Json *find(std::string_view key) const;

private:
    enum class Kind { null, boolean, integer, string, array, object };
    class Parser;

    void expect(Kind kind) const;

    Kind kind_ = Kind::null;
    int64_t number_ = 0;
    std::string_view key_, escaped_;
    std::vector<Json> children_;
};

} // namespace ninetoothed::core
