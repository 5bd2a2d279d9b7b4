// Generates text. It reads the prompt's tokens from standard input, and prints each new token on a
// line, and then the speeds. run.py starts it, and turns text into tokens and back.
#include "device.hpp"
#include "weights.hpp"

#include <choose.h>
#include <embed.h>
#include <layer.h>
#include <predict.h>

#include <algorithm>
#include <chrono>
#include <iostream>
#include <iterator>
#include <numeric>
#include <random>
#include <set>
#include <stdexcept>

namespace {

struct Sampling {
    double temperature, top_p;
    int top_k, seed;
};

void check(NineToothedResult result) {
    if (result != NINETOOTHED_SUCCESS) {
        throw std::runtime_error(ninetoothed_last_error());
    }
}

#define RUN(op, ...) run(op##_run_in, op##_workspace_size, __VA_ARGS__)

// One sequence, of up to `length` tokens. All its state is in arrays that the kernels update.
class Sequence {
public:
    Sequence(const Device &device, const Weights &weights, int64_t length, int64_t piece)
        : device_(device), weights_(weights), length_(length), piece_(piece) {
        // A server would give each sequence whichever pages are free.
        std::vector<int32_t> pages(pages_);
        std::iota(pages.begin(), pages.end(), 0);
        device.upload(page_table_.data, pages.data(), page_table_.bytes());
        for (const auto preload : {embed_preload, layer_preload, predict_preload, choose_preload}) {
            check(device.type == NINETOOTHED_CUDA ? preload(device.stream) : NINETOOTHED_SUCCESS);
        }
    }

    int32_t *text() const { return static_cast<int32_t *>(text_.data); }

    // Adds a token to the first `count` of the text.
    void prefill(int32_t count, const Sampling &sampling) {
        std::mt19937 generator(sampling.seed);
        const float uniform = std::uniform_real_distribution<float>()(generator);
        device_.upload(uniform_.data, &uniform, sizeof uniform);
        int64_t tokens = 0;
        for (int32_t cached = 0; cached < count; cached += tokens) {
            device_.upload(cached_.data, &cached, sizeof cached);
            tokens = std::min<int64_t>(piece_, count - cached);
            run_layers(tokens);
        }
        add_token(x_.rows(tokens - 1, 1), sampling);
    }

    // Adds one more.
    void decode(const Sampling &sampling) {
        run_layers(1);
        add_token(x_.rows(0, 1), sampling);
    }

private:
    void run_layers(int64_t tokens) {
        const Tensor x = x_.rows(0, tokens);
        const Tensor positions = positions_.rows(0, tokens), slots = slots_.rows(0, tokens);
        RUN(embed, text_, cached_, page_table_, weight("table"), x, positions, slots, query_starts_,
            key_lengths_);
        for (int64_t i = 0; i < weights_.layers; ++i) {
            const auto own = [&, prefix = std::to_string(i) + "."](const char *name) -> auto & {
                return weight(prefix + name);
            };
            RUN(layer, x, positions, slots, page_table_, query_starts_, key_lengths_, weight("cos"),
                weight("sin"), keys_.rows(i * pages_, pages_), values_.rows(i * pages_, pages_),
                own("first_gain"), own("qkv"), own("qkv_bias"), own("out"), own("out_bias"),
                own("second_gain"), own("gate_up"), own("gate_up_bias"), own("down"),
                own("down_bias"));
        }
    }

    void add_token(const Tensor &last, const Sampling &sampling) {
        RUN(predict, last, weight("last_gain"), weight("output"), logits_);
        RUN(choose, logits_, uniform_, sampling.temperature, sampling.top_k, sampling.top_p,
            sampling.seed, key_lengths_, text_, cached_);
    }

    // All calls share one workspace, which grows when one of them needs more.
    template <typename RunIn, typename Measure, typename... Arguments>
    void run(RunIn run_in, Measure measure, const Arguments &...arguments) {
        NineToothedResult result = run_in(device_.stream, workspace_, capacity_, arguments...);
        if (result == NINETOOTHED_INSUFFICIENT_WORKSPACE) {
            check(measure(&capacity_, arguments...));
            workspace_ = device_.allocate(capacity_);
            result = run_in(device_.stream, workspace_, capacity_, arguments...);
        }
        check(result);
    }

    const Tensor &weight(const std::string &name) const { return weights_.tensors.at(name); }

    Tensor make(std::vector<int64_t> shape, int dtype = NINETOOTHED_INT32) const {
        Tensor tensor{nullptr, device_.type, dtype, shape};
        tensor.data = device_.allocate(tensor.bytes());
        return tensor;
    }

    Tensor make_cache() const {
        const Weights &w = weights_;
        return make({w.layers * pages_, w.key_heads, w.page_size, w.head_size},
                    NINETOOTHED_BFLOAT16);
    }

    const Device &device_;
    const Weights &weights_;
    const int64_t length_, piece_, pages_ = (length_ - 1) / weights_.page_size + 1;
    const Tensor text_{
        device_.allocate_shared(4 * length_), device_.type, NINETOOTHED_INT32, {length_}};
    const Tensor keys_ = make_cache(), values_ = make_cache(), page_table_ = make({1, pages_});
    const Tensor cached_ = make({1}), query_starts_ = make({2}), key_lengths_ = make({1});
    const Tensor positions_ = make({piece_}), slots_ = make({piece_});
    const Tensor x_ = make({piece_, weights_.width}, NINETOOTHED_FLOAT32);
    const Tensor logits_ = make({1, weights_.words}, NINETOOTHED_FLOAT32);
    const Tensor uniform_ = make({1}, NINETOOTHED_FLOAT32);
    void *workspace_ = nullptr;
    size_t capacity_ = 0;
};

double seconds() {
    const auto now = std::chrono::steady_clock::now();
    return std::chrono::duration<double>(now.time_since_epoch()).count();
}

void generate(const std::vector<std::string> &arguments) {
    const std::vector<int32_t> prompt(std::istream_iterator<int32_t>(std::cin), {});
    const int32_t count = prompt.size(), most = std::stoi(arguments[2]);
    if (count < 1 || most < 1) {
        throw std::runtime_error("the prompt and the result must each have a token");
    }
    const Sampling sampling = {std::stod(arguments[3]), std::stod(arguments[4]),
                               std::stoi(arguments[5]), std::stoi(arguments[6])};
    const std::set<std::string> stops(arguments.begin() + 7, arguments.end());

    const bool on_gpu = arguments[1] == "cuda";
    const Device device(on_gpu ? NINETOOTHED_CUDA : NINETOOTHED_CPU);
    const Weights weights(device, arguments[0]);
    Sequence sequence(device, weights, count + most, std::min(count, on_gpu ? 4096 : 512));

    // One token first, so that the workspace does not have to grow in the middle of a recording.
    sequence.text()[0] = prompt[0];
    sequence.prefill(1, sampling);
    const auto decode = device.record([&] { sequence.decode(sampling); });
    device.wait();
    std::copy(prompt.begin(), prompt.end(), sequence.text());

    const double start = seconds();
    sequence.prefill(count, sampling);
    device.wait();
    const double middle = seconds();

    int32_t made = 1;
    for (int32_t shown = 0; shown < most; ++shown) {
        if (shown == made) {
            // A GPU gets several steps at once, or it would wait for us after each.
            for (const int32_t end = std::min(most, made + (on_gpu ? 16 : 1)); made < end; ++made) {
                decode();
            }
            device.wait();
        }
        const std::string token = std::to_string(sequence.text()[count + shown]);
        std::cout << token << std::endl;
        if (stops.count(token)) {
            break;
        }
    }
    std::cout << count / (middle - start) << ' ' << (made - 1) / (seconds() - middle) << std::endl;
}

} // namespace

int main(int argc, char **argv) try {
    if (argc < 8) {
        throw std::runtime_error("usage: llm WEIGHTS cpu|cuda MAX_TOKENS TEMPERATURE TOP_P TOP_K "
                                 "SEED [STOP_TOKEN...] < TOKENS");
    }
    generate({argv + 1, argv + argc});
} catch (const std::exception &error) {
    std::cerr << "error: " << error.what() << '\n';
    return 1;
}
