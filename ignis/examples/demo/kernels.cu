// y = a * x + y
template <class T>
__global__ void axpy(T a, const T* x, T* y, size_t n) {
    size_t i = blockIdx.x * size_t(blockDim.x) + threadIdx.x;
    if (i < n) y[i] = a * x[i] + y[i];
}
