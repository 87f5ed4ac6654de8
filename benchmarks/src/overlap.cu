// Keeps every multiprocessor busy with arithmetic, and leaves the memory system to the copy.
__global__ void busy(float* out, int rounds) {
    float value = threadIdx.x;
    for (int round = 0; round < rounds; ++round) value = value * 0.999f + 1.0f;
    out[blockIdx.x * blockDim.x + threadIdx.x] = value;
}
