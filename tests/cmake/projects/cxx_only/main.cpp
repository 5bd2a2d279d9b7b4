#include <cstdio>

#include "negate.h"

int main() {
    int32_t value = 21;
    int64_t size = 1;
    NineToothedArray array{&value, NINETOOTHED_CPU, NINETOOTHED_INT32, 1, &size, nullptr, 0};
    NineToothedResult result = negate_run(nullptr, &array, &array, &array);
    std::printf("%d", value);
    return result;
}
