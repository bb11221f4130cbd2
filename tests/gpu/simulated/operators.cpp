// libtorch's operators on the simulated GPU are those of the CPU, under CUDA's rules: no operand
// may be on the host, and some make the host wait.

#include <set>

#include <ATen/Context.h>
#include <ATen/EmptyTensor.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/ops/empty.h>
#include <c10/core/DeviceGuard.h>
#include <c10/core/InferenceMode.h>
#include <fmt/ranges.h>
#include <torch/library.h>

#include "simulated/ledger.h"
#include "weft/base/error.h"

namespace weft::simulated {
namespace {

constexpr c10::DispatchKeySet own_keys(c10::DispatchKey::PrivateUse1);

/// The host needs their result, or its size.
bool makes_host_wait(const std::string& name) {
  static const std::set<std::string> names{"aten::_local_scalar_dense",
                                           "aten::equal",
                                           "aten::nonzero",
                                           "aten::masked_select",
                                           "aten::repeat_interleave",
                                           "aten::bincount",
                                           "aten::_unique2",
                                           "aten::unique_consecutive",
                                           "aten::index",
                                           "aten::_index_put_impl_"};
  return names.contains(name);
}

Tensor laid_out_like(const Tensor& model, c10::Storage storage, c10::DispatchKeySet keys) {
  Tensor view = at::detail::make_tensor<c10::TensorImpl>(std::move(storage), keys, model.dtype());
  view.unsafeGetTensorImpl()->set_sizes_and_strides(model.sizes(), model.strides(),
                                                    model.storage_offset());
  return view;
}

/// A CPU tensor that aliases the same memory.
Tensor exposed(const Tensor& x) {
  if (x.is_cpu()) return x;
  c10::Storage storage({}, x.storage().nbytes(), {Ledger::behind(x.storage().data()), at::kCPU});
  return laid_out_like(x, std::move(storage), c10::DispatchKeySet(c10::DispatchKey::CPU));
}

Tensor empty_there(at::IntArrayRef shape, std::optional<DType> type,
                   std::optional<at::Layout> /*layout*/, std::optional<at::Device> device,
                   std::optional<bool> /*pinned*/, std::optional<at::MemoryFormat> format) {
  const c10::OptionalDeviceGuard guard(device);
  return at::detail::empty_generic(shape, c10::GetAllocator(at::kPrivateUse1), own_keys,
                                   type.value_or(at::kFloat), format);
}

Tensor empty_strided_there(at::IntArrayRef shape, at::IntArrayRef strides,
                           std::optional<DType> type, std::optional<at::Layout> /*layout*/,
                           std::optional<at::Device> device, std::optional<bool> /*pinned*/) {
  const c10::OptionalDeviceGuard guard(device);
  return at::detail::empty_strided_generic(shape, strides, c10::GetAllocator(at::kPrivateUse1),
                                           own_keys, type.value_or(at::kFloat));
}

/// CUDA copies asynchronously only between the device and contiguous pinned memory of the same
/// dtype.
Tensor& copy_there(Tensor& target, const Tensor& source, bool non_blocking) {
  if (target.numel() == 0) return target;
  const Tensor& on_host = target.is_cpu() ? target : source;
  const bool is_pinned = on_host.is_cpu() && ledger().is_pinned(on_host.storage().data());
  if (!source.is_cpu() || is_pinned) ledger().use(source, Use::reads);
  if (!target.is_cpu() || is_pinned) ledger().use(target, Use::writes);
  if (on_host.is_cpu() && ledger().capturing != nullptr)
    violation("a graph copies to or from the host");
  exposed(target).copy_(exposed(source));
  ledger().record([to = exposed(target), from = exposed(source)] { to.copy_(from); });
  if (!on_host.is_cpu()) {
    if (target.dtype() != source.dtype()) ledger().trace(fmt::format("convert {}", target.numel()));
    return target;
  }
  if (non_blocking && is_pinned && on_host.is_contiguous() && target.dtype() == source.dtype()) {
    ledger().trace(fmt::format("{} {} {}", target.is_cpu() ? "download" : "upload",
                               current_stream(), target.nbytes()));
  } else {
    ledger().host_waits(current_stream(), "for a copy");
  }
  return target;
}

std::string describe_value(const c10::IValue& value) {
  if (value.isTensor() && value.toTensor().defined()) {
    const Tensor& x = value.toTensor();
    return fmt::format("({:?}, {}, {})", std::string(c10::toString(x.scalar_type())),
                       x.sizes().vec(), x.strides().vec());
  }
  return value.isTensor() ? "None" : c10::str(value);
}

std::string describe_values(at::ArrayRef<c10::IValue> values) {
  std::string text;
  for (const c10::IValue& value : values) text += describe_value(value) + ", ";
  return '[' + text + ']';
}

/// One call of an operator, with its operands exposed.
class Call {
 public:
  explicit Call(std::string name) : name_(std::move(name)) {}

  c10::IValue operand(const c10::IValue& value, const c10::AliasInfo* alias) {
    if (value.isDevice()) return at::Device(at::kCPU);
    if (value.isTensor()) return operand(value.toTensor(), alias);
    if (!value.isList()) return value;
    c10::impl::GenericList list(value.toList().elementType());
    for (const c10::IValue& item : value.toListRef()) list.push_back(operand(item, alias));
    return list;
  }

  c10::IValue result(const c10::IValue& value, bool is_written) const {
    if (value.isTensorList()) {
      c10::List<Tensor> list;
      for (const Tensor& item : value.toTensorVector()) list.push_back(result(item, false));
      return list;
    }
    return value.isTensor() ? result(value.toTensor(), is_written) : value;
  }

 private:
  Tensor operand(const Tensor& x, const c10::AliasInfo* alias) {
    if (!x.defined()) return x;
    const bool is_written = alias != nullptr && alias->isWrite();
    if (x.is_cpu()) {
      if (x.dim() > 0 || is_written) fail("{} has operands on the GPU and on the host", name_);
      return x;
    }
    const bool is_viewed = alias != nullptr && !is_written;
    if (!is_viewed) ledger().use(x, is_written ? Use::writes : Use::reads);
    // The operator may give an empty result its size.
    const bool may_grow = is_written && x.numel() == 0;
    return pairs_.emplace_back(x, may_grow ? at::empty(x.sizes(), x.dtype()) : exposed(x)).second;
  }

  Tensor result(const Tensor& x, bool is_written) const {
    if (!x.defined()) return x;
    for (const auto& [there, here] : pairs_) {
      if (is_written && x.is_same(here)) {
        if (there.numel() == 0) there.set_data(brought_over(x));
        if (there.sizes() != x.sizes()) violation(name_ + " resizes a tensor that has values");
        return there;
      }
      if (!is_written && x.is_alias_of(here)) {
        const c10::InferenceMode as_its_base(there.is_inference());
        return laid_out_like(x, there.storage(), own_keys);
      }
    }
    return brought_over(x);
  }

  static Tensor brought_over(const Tensor& x) {
    const at::Device device(at::kPrivateUse1, static_cast<c10::DeviceIndex>(ledger().claimed));
    Tensor there = empty_strided_there(x.sizes(), x.strides(), x.scalar_type(), {}, device, {});
    ledger().use(there, Use::writes);
    exposed(there).copy_(x);
    return there;
  }

  std::string name_;
  std::vector<std::pair<Tensor, Tensor>> pairs_;
};

/// A replay computes the operator again, and writes to the tensors that it returned the first time.
void record_call(const c10::OperatorHandle& op, const torch::jit::Stack& operands,
                 at::ArrayRef<c10::IValue> results) {
  const auto is_view = [](const c10::Argument& result) {
    return result.alias_info() != nullptr && !result.alias_info()->isWrite();
  };
  if (std::ranges::any_of(op.schema().returns(), is_view)) return;
  Tensors targets;
  for (const c10::IValue& result : results) targets.push_back(exposed(result.toTensor()));
  ledger().record([op, operands, targets] {
    torch::jit::Stack stack = operands;
    op.redispatchBoxed(c10::DispatchKeySet(c10::DispatchKey::CPU), &stack);
    for (size_t index = 0; index < targets.size(); ++index) {
      if (targets[index].data_ptr() != stack[index].toTensor().data_ptr())
        targets[index].copy_(stack[index].toTensor());
    }
  });
}

void run_on_host(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  const c10::FunctionSchema& schema = op.schema();
  if (schema.name().ends_with("mm") && at::globalContext().allowTF32CuBLAS())
    violation(schema.name() + " would use TF32");
  Call call(schema.name());
  size_t place = stack->size() - schema.arguments().size();
  if (schema.name() == "aten::add")
    ledger().trace(fmt::format("add {}", (*stack)[place].toTensor().numel()));
  const bool is_attention = schema.name().find("_attention") != std::string::npos;
  const std::string operands =
      is_attention ? describe_values(at::ArrayRef(*stack).slice(place)) : "";
  for (const c10::Argument& argument : schema.arguments()) {
    (*stack)[place] = call.operand((*stack)[place], argument.alias_info());
    ++place;
  }
  const torch::jit::Stack given(stack->end() - std::ssize(schema.arguments()), stack->end());
  op.redispatchBoxed(c10::DispatchKeySet(c10::DispatchKey::CPU), stack);
  place = stack->size() - schema.returns().size();
  if (is_attention) {
    ledger().trace(fmt::format("attention ({:?}, {}, {})", schema.name(), operands,
                               describe_values(at::ArrayRef(*stack).slice(place))));
  }
  for (const c10::Argument& returned : schema.returns()) {
    const c10::AliasInfo* alias = returned.alias_info();
    (*stack)[place] = call.result((*stack)[place], alias != nullptr && alias->isWrite());
    ++place;
  }
  if (ledger().capturing != nullptr)
    record_call(op, given, at::ArrayRef(*stack).slice(place - schema.returns().size()));
  if (makes_host_wait(schema.name())) ledger().host_waits(current_stream(), schema.name());
}

}  // namespace

TORCH_LIBRARY_IMPL(aten, PrivateUse1, library) {
  library.impl("empty.memory_format", empty_there);
  library.impl("empty_strided", empty_strided_there);
  library.impl("copy_", copy_there);
  // One kernel, as on the GPUs where weft calls it. The default would read the offsets on the host.
  library.impl("_grouped_mm", torch::CppFunction::makeFromBoxedFunction<run_on_host>());
}

TORCH_LIBRARY_IMPL(_, PrivateUse1, library) {
  library.fallback(torch::CppFunction::makeFromBoxedFunction<run_on_host>());
}

}  // namespace weft::simulated
