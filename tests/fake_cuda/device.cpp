// A stand-in "cuda:0" for the CPU build of torch: host memory and the CPU's kernels, under CUDA's
// device label and dispatch key.
#include <ATen/EmptyTensor.h>
#include <ATen/core/Tensor.h>
#include <ATen/detail/CUDAHooksInterface.h>
#include <ATen/native/CPUFallback.h>
#include <ATen/ops/_reshape_alias_native.h>
#include <ATen/ops/as_strided_native.h>
#include <ATen/ops/from_blob.h>
#include <ATen/ops/unfold_native.h>
#include <ATen/ops/view_as_complex_native.h>
#include <ATen/ops/view_as_real_native.h>
#include <ATen/ops/view_native.h>
#include <c10/core/impl/DeviceGuardImplInterface.h>
#include <torch/library.h>

#include <cstring>

using namespace at;
using std::optional;

// On a GPU, a kernel that fails on its operands' contents ruins the process. Here it is counted.
extern "C" {
int failed_kernels = 0;
}

namespace {

const Device DEVICE(kCUDA, 0);
const c10::Stream STREAM(c10::Stream::DEFAULT, DEVICE);
const c10::DispatchKeySet KEYS(c10::DispatchKey::CUDA);

struct Guard : c10::impl::NoOpDeviceGuardImpl<kCUDA> {
    Device exchangeDevice(Device) const override {
        return DEVICE;
    }
    Device getDevice() const override {
        return DEVICE;
    }
    c10::Stream getDefaultStream(Device) const override {
        return STREAM;
    }
    c10::Stream getStream(Device) const noexcept override {
        return STREAM;
    }
};

struct HostAllocator : c10::Allocator {
    DataPtr allocate(size_t bytes) override {
        void *memory = bytes ? aligned_alloc(64, (bytes + 63) / 64 * 64) : nullptr;
        return {memory, memory, &free, DEVICE};
    }
    DeleterFnPtr raw_deleter() const override {
        return &free;
    }
    void copy_data(void *to, const void *from, size_t bytes) const override {
        memcpy(to, from, bytes);
    }
} allocator;

const bool registered = (c10::SetAllocator(kCUDA, &allocator), true);

Tensor on_host(const Tensor &x) {
    if (x.is_cpu()) {
        return x;
    }
    auto options = x.options().device(kCPU).requires_grad(std::nullopt);
    Tensor alias = from_blob(x.data_ptr(), x.sizes(), x.strides(), options);
    alias._set_conj(x.is_conj());
    alias._set_neg(x.is_neg());
    return alias;
}

Tensor make_empty(IntArrayRef sizes, optional<ScalarType> dtype, optional<Layout>, optional<Device>,
                  optional<bool>, optional<MemoryFormat> format) {
    return at::detail::empty_generic(sizes, &allocator, KEYS, c10::dtype_or_default(dtype), format);
}

Tensor make_strided(IntArrayRef sizes, IntArrayRef strides, optional<ScalarType> dtype,
                    optional<Layout>, optional<Device>, optional<bool>) {
    return at::detail::empty_strided_generic(sizes, strides, &allocator, KEYS,
                                             c10::dtype_or_default(dtype));
}

const Tensor &resize(const Tensor &x, IntArrayRef sizes, optional<MemoryFormat> format) {
    if (x.sizes() != sizes) {
        x.unsafeGetTensorImpl()->set_sizes_contiguous(sizes);
        size_t bytes = (x.numel() + x.storage_offset()) * x.itemsize();
        auto *storage = x.storage().unsafeGetStorageImpl();
        if (bytes > storage->nbytes()) {
            DataPtr larger = allocator.allocate(bytes);
            if (storage->nbytes()) {
                memcpy(larger.get(), storage->data(), storage->nbytes());
            }
            storage->set_data_ptr_noswap(std::move(larger));
            storage->set_nbytes(bytes);
        }
    }
    if (format) {
        x.unsafeGetTensorImpl()->empty_tensor_restride(*format);
    }
    return x;
}

Tensor copy_from(const Tensor &from, const Tensor &to, bool) {
    if (to.numel()) {
        on_host(to).copy_(on_host(from));
    }
    return to;
}

Tensor &copy_into(Tensor &to, const Tensor &from, bool) {
    copy_from(from, to, false);
    return to;
}

Tensor resize_and_copy(const Tensor &from, const Tensor &to) {
    to.resize_(from.sizes());
    return copy_from(from, to, false);
}

Scalar read_item(const Tensor &x) {
    return on_host(x).item();
}

Tensor strided_view(const Tensor &x, IntArrayRef sizes, IntArrayRef strides,
                    optional<int64_t> offset) {
    return native::as_strided_tensorimpl(x, sizes, strides, offset);
}

void run_on_host(const c10::OperatorHandle &op, torch::jit::Stack *stack) {
    size_t count = op.schema().arguments().size();
    for (auto &value : c10::ArrayRef<IValue>(*stack).slice(stack->size() - count)) {
        bool is_left_behind = value.isTensor() && value.toTensor().defined() &&
                              value.toTensor().is_cpu() && value.toTensor().dim() > 0;
        TORCH_CHECK(!is_left_behind, "Expected all tensors to be on the same device, but found "
                                     "at least two devices, cuda:0 and cpu!");
    }
    // torch's fallback leaves a list of optional tensors, such as indices, where it is.
    for (auto value = stack->end() - count; value != stack->end(); ++value) {
        if (value->isList() && value->isOptionalTensorList() && !value->isTensorList()) {
            c10::List<optional<Tensor>> moved;
            for (auto each : value->toOptionalTensorVector()) {
                moved.push_back(each && each->defined() ? optional(on_host(*each)) : std::nullopt);
            }
            *value = moved;
        }
    }
    try {
        native::cpu_fallback(op, stack);
    } catch (...) {
        failed_kernels++;
        throw;
    }
}

} // namespace

C10_REGISTER_GUARD_IMPL(CUDA, Guard);

TORCH_LIBRARY_IMPL(aten, CUDA, m) {
    m.impl("empty.memory_format", make_empty);
    m.impl("empty_strided", make_strided);
    m.impl("resize_", resize);
    m.impl("copy_", copy_into);
    m.impl("_copy_from", copy_from);
    m.impl("_copy_from_and_resize", resize_and_copy);
    m.impl("_local_scalar_dense", read_item);
    m.impl("as_strided", strided_view);
    m.impl("view", static_cast<Tensor (*)(const Tensor &, IntArrayRef)>(&native::view));
    m.impl("_reshape_alias", &native::_reshape_alias);
    // Their own dispatch knows CUDA only as cuDNN and its kin.
    for (const char *name : {"convolution", "convolution_backward"}) {
        m.impl(name, torch::CppFunction::makeFromBoxedFunction<&run_on_host>());
    }
    m.impl("view_as_real", &native::view_as_real);
    m.impl("view_as_complex", &native::view_as_complex);
    m.impl("unfold", &native::unfold);
}

TORCH_LIBRARY_IMPL(_, CUDA, m) {
    m.fallback(torch::CppFunction::makeFromBoxedFunction<&run_on_host>());
}

namespace at {
struct CUDAHooks : CUDAHooksInterface {
    CUDAHooks(CUDAHooksArgs) {
    }
    void init() const override {
    }
    bool hasCUDA() const override {
        return true;
    }
    bool isBuilt() const override {
        return true;
    }
    bool isAvailable() const override {
        return true;
    }
    bool hasPrimaryContext(DeviceIndex) const override {
        return true;
    }
    DeviceIndex deviceCount() const override {
        return 1;
    }
    DeviceIndex getCurrentDevice() const override {
        return 0;
    }
};
REGISTER_CUDA_HOOKS(CUDAHooks);
} // namespace at
