// An operator from a record in ../records, with a stand-in image for each of its kernels. The
// entry of a kernel is its number.
#pragma once

#include <ninetoothed/operator.h>

#include <fstream>
#include <string>
#include <vector>

inline std::string read_kept_record(const std::string &name) {
    std::string text;
    std::getline(std::ifstream(RECORDS_FOLDER "/" + name + ".json"), text);
    return text;
}

inline int count_occurrences(const std::string &text, const std::string &word) {
    int count = 0;
    for (size_t at = text.find(word); at != text.npos; at = text.find(word, at + 1)) {
        ++count;
    }
    return count;
}

class KeptOperator {
public:
    explicit KeptOperator(std::string record) : record_(std::move(record)) {
        const int count = count_occurrences(record_, "\"digest\":");
        entries_.reserve(count);
        images_.reserve(count);
        for (int kernel = 0; kernel < count; ++kernel) {
            const char *entry = entries_.emplace_back(std::to_string(kernel)).c_str();
            images_.push_back({"ptx", 3, entry, NINETOOTHED_IMAGE_PTX, 80, 128, 0});
            code_.push_back({&images_.back(), nullptr, 1, 0});
        }
        tables = {1, count, record_.c_str(), code_.data(), &state_, nullptr, nullptr};
    }
    KeptOperator(const KeptOperator &) = delete;
    ~KeptOperator() { ninetoothed_operator_release(&tables); }

    // Makes the driver refuse these kernels.
    void spoil_images(int begin, int end) {
        for (int kernel = begin; kernel < end; ++kernel) {
            images_[kernel].data = "bad";
        }
    }

    void build_for(int architecture) {
        for (NineToothedImage &image : images_) {
            image.architecture = architecture;
        }
    }

    NineToothedOperator tables;

private:
    std::string record_;
    std::vector<std::string> entries_;
    std::vector<NineToothedImage> images_;
    std::vector<NineToothedKernelCode> code_;
    void *state_ = nullptr;
};
