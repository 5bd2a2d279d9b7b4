#include "weights.hpp"

#include <algorithm>
#include <fstream>
#include <stdexcept>

size_t Tensor::bytes() const {
    size_t bytes = dtype == NINETOOTHED_UINT8 ? 1 : dtype == NINETOOTHED_BFLOAT16 ? 2 : 4;
    for (const int64_t size : shape) {
        bytes *= size;
    }
    return bytes;
}

Tensor Tensor::rows(int64_t first, int64_t count) const {
    Tensor part = *this;
    part.data = static_cast<char *>(data) + bytes() / shape[0] * first;
    part.shape[0] = count;
    return part;
}

Weights::Weights(const Device &device, const std::string &folder) {
    const auto require = [&](bool holds, const std::string &file) {
        if (!holds) {
            throw std::runtime_error(folder + "/" + file + " is truncated or damaged: " +
                                     "delete its folder, and the weights are converted again");
        }
    };
    std::ifstream index(folder + "/index.txt"), file(folder + "/weights.bin", std::ios::binary);
    size_t version, total, count;
    index >> version >> total >> count;
    index >> layers >> width >> words >> key_heads >> head_size >> page_size;
    require(index && version == 1, "index.txt");

    char *const memory = static_cast<char *>(device.allocate(total));
    std::vector<char> buffer(8 << 20);
    for (size_t done = 0; done < total; done += buffer.size()) {
        buffer.resize(std::min(buffer.size(), total - done));
        require(file.read(buffer.data(), buffer.size()).good(), "weights.bin");
        device.upload(memory + done, buffer.data(), buffer.size());
    }

    while (count--) {
        std::string name;
        size_t offset = 0, rank = 0;
        Tensor tensor{nullptr, device.type, 0, {}};
        index >> name >> offset >> tensor.dtype >> rank;
        while (rank-- && index >> tensor.shape.emplace_back()) {
        }
        require(index.good() && offset + tensor.bytes() <= total, "index.txt");
        tensor.data = memory + offset;
        tensors[name] = tensor;
    }
}
