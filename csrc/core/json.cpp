#include "core/json.hpp"

#include <charconv>
#include <cstring>

namespace ninetoothed::core {
namespace {

constexpr int max_depth = 16;

// Reads the four digits that follow "\u" at `index`, and moves past them.
uint32_t read_code_unit(std::string_view text, size_t &index) {
    const std::string_view digits = text.substr(index, 4);
    uint32_t unit = 0;
    const char *end = std::from_chars(digits.data(), digits.data() + digits.size(), unit, 16).ptr;
    if (end - digits.data() != 4) {
        throw Malformed("a \\u escape lacks its four digits");
    }
    index += 4;
    return unit;
}

void append_utf8(std::string &text, uint32_t code) {
    const int trailing = code < 0x80 ? 0 : code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
    constexpr uint8_t leads[] = {0x00, 0xc0, 0xe0, 0xf0};
    text += static_cast<char>(leads[trailing] | code >> 6 * trailing);
    for (int index = trailing - 1; index >= 0; --index) {
        text += static_cast<char>(0x80 | (code >> 6 * index & 0x3f));
    }
}

} // namespace

class Json::Parser {
public:
    explicit Parser(const char *text) : start_(text), next_(text), end_(text + std::strlen(text)) {}

    Json whole() {
        Json json = value(0);
        if (next_ != end_) {
            refuse();
        }
        return json;
    }

private:
    Json value(int depth) {
        Json json;
        if (depth > max_depth) {
            refuse();
        } else if (skip("[")) {
            json.kind_ = Kind::array;
            list("]", [&] { json.children_.push_back(value(depth + 1)); });
        } else if (skip("{")) {
            json.kind_ = Kind::object;
            list("}", [&] {
                const std::string_view key = string();
                require(":");
                json.children_.emplace_back(value(depth + 1)).key_ = key;
            });
        } else if (*next_ == '"') {
            json.kind_ = Kind::string;
            json.escaped_ = string();
        } else if (const bool truth = skip("true"); truth || skip("false")) {
            json.kind_ = Kind::boolean;
            json.number_ = truth;
        } else if (!skip("null")) {
            json.kind_ = Kind::integer;
            const auto [rest, error] = std::from_chars(next_, end_, json.number_);
            if (error != std::errc()) {
                refuse();
            }
            next_ = rest;
        }
        return json;
    }

    template <typename ReadOne>
    void list(std::string_view close, ReadOne read_one) {
        if (!skip(close)) {
            do {
                read_one();
            } while (skip(","));
            require(close);
        }
    }

    std::string_view string() {
        require("\"");
        const char *first = next_;
        while (*next_ != '"') {
            next_ += *next_ == '\\';
            if (static_cast<unsigned char>(*next_) < ' ') {
                refuse();
            }
            ++next_;
        }
        return {first, static_cast<size_t>(next_++ - first)};
    }

    bool skip(std::string_view word) {
        const bool found = std::string_view(next_, end_ - next_).substr(0, word.size()) == word;
        next_ += found ? word.size() : 0;
        return found;
    }

    void require(std::string_view word) {
        if (!skip(word)) {
            refuse();
        }
    }

    [[noreturn]] void refuse() const {
        throw Malformed("byte " + std::to_string(next_ - start_) + " is unexpected");
    }

    const char *start_, *next_, *end_;
};

Json Json::parse(const char *text) {
    return Parser(text).whole();
}

void Json::expect(Kind kind) const {
    if (kind_ != kind) {
        throw Malformed((key_.empty() ? "a value" : std::string(key_)) + " is of the wrong kind");
    }
}

bool Json::boolean() const {
    expect(Kind::boolean);
    return number_ != 0;
}

int64_t Json::integer(int64_t least, int64_t most) const {
    expect(Kind::integer);
    if (number_ < least || number_ > most) {
        throw Malformed(std::to_string(number_) + " is out of range");
    }
    return number_;
}

int Json::position(size_t size) const {
    return static_cast<int>(integer(0, static_cast<int64_t>(size) - 1));
}

std::string Json::string() const {
    expect(Kind::string);
    constexpr std::string_view letters = "\"\\/bfnrt", meanings = "\"\\/\b\f\n\r\t";
    std::string text;
    for (size_t index = 0; index < escaped_.size();) {
        const char character = escaped_[index++];
        if (character != '\\') {
            text += character;
        } else if (const char letter = escaped_[index++]; letter == 'u') {
            uint32_t code = read_code_unit(escaped_, index);
            if (code >> 10 == 0xd800 >> 10 && escaped_.substr(index, 2) == "\\u") {
                index += 2;
                code = 0x10000 + ((code & 0x3ff) << 10 | (read_code_unit(escaped_, index) & 0x3ff));
            }
            append_utf8(text, code);
        } else if (const size_t found = letters.find(letter); found != letters.npos) {
            text += meanings[found];
        } else {
            throw Malformed("a string has an unknown escape");
        }
    }
    return text;
}

const std::vector<Json> &Json::items() const {
    expect(Kind::array);
    return children_;
}

const Json &Json::item(size_t index) const {
    if (index >= items().size()) {
        throw Malformed("a list is too short");
    }
    return children_[index];
}

const Json *Json::find(std::string_view key) const {
    expect(Kind::object);
    for (const Json &child : children_) {
        if (child.key_ == key) {
            return &child;
        }
    }
    return nullptr;
}

const Json &Json::operator[](std::string_view key) const {
    if (const Json *child = find(key)) {
        return *child;
    }
    throw Malformed(std::string(key) + " is missing");
}

} // namespace ninetoothed::core
