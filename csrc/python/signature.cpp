#include "python/signature.hpp"

#include <algorithm>
#include <cstring>

namespace ninetoothed::python {

bool Signature::append(const char *name) {
    if (size() == max_parameters) {
        PyErr_Format(PyExc_ValueError, "%s has more than %zu parameters", function.c_str(),
                     max_parameters);
        return false;
    }
    names_.emplace_back(name);
    return true;
}

PyObject *const *Signature::bind_by_name(const Arguments &arguments, PyObject **spare) const {
    const size_t count = arguments.positional_count;
    if (count > size()) {
        return refuse("takes " + std::to_string(size()) + " arguments, but was given " +
                      std::to_string(count));
    }
    std::fill(std::copy_n(arguments.values, count, spare), spare + size(), nullptr);
    const Py_ssize_t keyword_count = arguments.keywords ? PyTuple_GET_SIZE(arguments.keywords) : 0;
    for (Py_ssize_t index = 0; index < keyword_count; ++index) {
        const char *keyword = PyUnicode_AsUTF8(PyTuple_GET_ITEM(arguments.keywords, index));
        if (!keyword) {
            return nullptr;
        }
        // From the end, where the parameters that are usually named are.
        const auto found = std::find(names_.rbegin(), names_.rend(), keyword);
        if (found == names_.rend()) {
            return refuse(std::string("has no parameter `") + keyword + "`");
        }
        PyObject *&value = spare[names_.rend() - found - 1];
        if (value) {
            return refuse("was given `" + *found + "` twice");
        }
        value = arguments.values[count + index];
    }
    const size_t missing = std::find(spare, spare + size(), nullptr) - spare;
    return missing == size() ? spare : refuse("was not given `" + names_[missing] + "`");
}

PyObject *const *Signature::refuse(const std::string &complaint) const {
    std::string list;
    for (const std::string &name : names_) {
        list += (list.empty() ? "" : ", ") + name;
    }
    PyErr_Format(PyExc_TypeError, "%s(%s) %s", function.c_str(), list.c_str(), complaint.c_str());
    return nullptr;
}

int find_word(const char *word, std::initializer_list<const char *> words) noexcept {
    for (const char *const &each : words) {
        if (std::strcmp(word, each) == 0) {
            return static_cast<int>(&each - words.begin());
        }
    }
    PyErr_Format(PyExc_ValueError, "\"%s\" is not a role", word);
    return -1;
}

} // namespace ninetoothed::python
