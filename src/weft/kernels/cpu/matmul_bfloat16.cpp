// oneDNN uses bfloat16 and AMX instructions only in its matmul primitive, which compiles code for
// each shape in about a millisecond. A micro-batch has a dozen shapes, shared by all layers, and
// experts add some forty lengths, so a small cache of primitives is enough.

#include <algorithm>
#include <array>
#include <map>
#include <mutex>
#include <omp.h>

#include <oneapi/dnnl/dnnl.hpp>

#include "weft/kernels/cpu/arena.h"
#include "weft/kernels/cpu/matmul.h"
#include "weft/kernels/cpu/matmul_cache.h"
#include "weft/kernels/cpu/operands.h"
#include "weft/kernels/cpu/threads.h"

namespace weft {
namespace {

using Layout = dnnl::memory::desc;

Layout layout_of(const Tensor& x) {
  using Type = dnnl::memory::data_type;
  using Order = dnnl::memory::format_tag;
  if (!x.defined()) return {};
  const Type type = x.scalar_type() == at::kFloat ? Type::f32 : Type::bf16;
  if (x.dim() == 1) return {{1, x.size(0)}, type, Order::ab};
  return {x.sizes().vec(), type, x.is_contiguous() ? Order::ab : Order::ba};
}

struct Compiled {
  dnnl::matmul::primitive_desc description;
  dnnl::matmul primitive;
};

class Compiler {
 public:
  // oneDNN's own cache would keep a thousand shapes that never recur.
  Compiler() { dnnl::set_primitive_cache_capacity(0); }

  const dnnl::engine& engine() const { return engine_; }

  Compiled find(const Matmul& matmul) {
    const Key key{matmul.left.size(0),          matmul.left.size(1),
                  matmul.right.size(1),         matmul.left.is_contiguous(),
                  matmul.right.is_contiguous(), matmul.result.element_size(),
                  matmul.bias.defined(),        matmul.accumulate,
                  omp_get_max_threads()};
    const size_t capacity =
        std::min<size_t>(least_cached_matmuls + shared_arena().spare_bytes() / cached_matmul_bytes,
                         most_cached_matmuls);
    const std::scoped_lock lock(mutex_);
    auto found = cache_.find(key);
    if (found == cache_.end()) found = cache_.emplace(key, Entry{compile(matmul)}).first;
    found->second.last_use = ++uses_;
    while (cache_.size() > capacity) {
      cache_.erase(std::ranges::min_element(
          cache_, {}, [](const auto& entry) { return entry.second.last_use; }));
    }
    return found->second.compiled;
  }

 private:
  using Key = std::array<int64_t, 9>;
  struct Entry {
    Compiled compiled;
    int64_t last_use = 0;
  };

  Compiled compile(const Matmul& matmul) const {
    dnnl::primitive_attr attributes;
    // With its own scratch memory, a primitive could not be shared between threads.
    attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);
    if (matmul.accumulate) {
      dnnl::post_ops afterwards;
      afterwards.append_sum();
      attributes.set_post_ops(afterwards);
    }
    const dnnl::matmul::primitive_desc description(engine_, layout_of(matmul.left),
                                                   layout_of(matmul.right), layout_of(matmul.bias),
                                                   layout_of(matmul.result), attributes);
    return {description, dnnl::matmul(description)};
  }

  dnnl::engine engine_{dnnl::engine::kind::cpu, 0};
  std::mutex mutex_;
  std::map<Key, Entry> cache_;
  int64_t uses_ = 0;
};

}  // namespace

void multiply_bfloat16(const Matmul& matmul) {
  static Compiler compiler;
  // oneDNN plans for as many threads as OpenMP offers. Inside a parallel region, the setting lasts
  // only until the region ends.
  omp_set_num_threads(static_cast<int>(free_threads()));
  const auto [description, primitive] = compiler.find(matmul);

  const Layout scratch_layout = description.scratchpad_desc();
  const Tensor scratch =
      uninitialized({static_cast<int64_t>(scratch_layout.get_size())}, at::kByte);
  const auto memory = [&](const Layout& layout, const Tensor& x) {
    return dnnl::memory(layout, compiler.engine(), x.defined() ? x.data_ptr() : nullptr);
  };
  dnnl::stream stream(compiler.engine());
  primitive.execute(stream, {{DNNL_ARG_SRC, memory(description.src_desc(), matmul.left)},
                             {DNNL_ARG_WEIGHTS, memory(description.weights_desc(), matmul.right)},
                             {DNNL_ARG_BIAS, memory(description.bias_desc(), matmul.bias)},
                             {DNNL_ARG_DST, memory(description.dst_desc(), matmul.result)},
                             {DNNL_ARG_SCRATCHPAD, memory(scratch_layout, scratch)}});
  stream.wait();
}

}  // namespace weft
