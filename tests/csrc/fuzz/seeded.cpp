// Stands in for libFuzzer, with any compiler: `<program> COUNT` tries that many inputs of noise.
#include "choices.hpp"

#include <cinttypes>

int main(int argument_count, char **arguments) {
    const int count = argument_count == 2 ? std::atoi(arguments[1]) : 0;
    Noise noise(0);
    for (int round = 0; round < count; ++round) {
        uint64_t words[64];
        for (uint64_t &word : words) {
            word = noise();
        }
        LLVMFuzzerTestOneInput(reinterpret_cast<const uint8_t *>(words), sizeof words);
    }
    std::printf("%" PRId64 " calls compared with the reference, %" PRId64
                " launched on the stand-in, %" PRId64 " refused\n",
                tally.compared, tally.launched, tally.refused);
    // Inputs that all ended in one way would show little.
    return tally.compared <= count / 10 || tally.refused <= count / 10 ||
           tally.launched <= count / 100;
}
