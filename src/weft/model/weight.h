#pragma once

#include <set>
#include <span>

#include "weft/kernels/kernels.h"
#include "weft/mesh/redistribute.h"
#include "weft/mesh/tiled_bundle.h"
#include "weft/model/quantization.h"
#include "weft/model/stored_tensor.h"

namespace weft {

/// The part of a stored tensor that this rank owns. Files and optimizers work on these.
struct Parameter {
  StoredTensor stored;
  const Layout* layout;
  Box box;
  Tensor value;     ///< float32 or bfloat16; a `fixed` tensor may be float16 or quantized
  Tensor gradient;  ///< float32; undefined unless the tensor trains
  /// On a pod the box is the whole tensor, and `value` is sharded over the devices like this.
  std::optional<Tiling> tiling;
  const WeightFormat* format = nullptr;  ///< if it is quantized; `value` then holds its blocks

  /// Both let `visit` write to this parameter. On a pod they call it with a host copy of each of
  /// this host's pieces instead; `overwrite` does not download the old values first.
  using Visit = std::function<void(const Parameter&)>;
  void edit(const Visit& visit) const;
  void overwrite(const Visit& visit) const;

  /// Calls `visit`, on several threads, with each row and its flat offset in the whole tensor,
  /// which keys the random numbers. Writes to a bfloat16 row are rounded to nearest.
  void for_each_row(const std::function<void(std::span<float>, int64_t start)>& visit) const;
};

/// How a rank stores the weights.
struct WeightStorage {
  bool trains = false;
  DType matrices = at::kFloat;   ///< vectors and LoRA's A and B are always float32
  std::set<std::string> frozen;  ///< names of stored tensors
  std::set<std::string> fixed;   ///< tensors that are neither trained nor saved
  DType fixed_matrices = at::kFloat;
  const WeightFormat* quantization = nullptr;  ///< of the blocks' fixed linears
  WeightFormats formats_in_files;  ///< of fixed linears that stay as they were published
  bool on_host = false;            ///< offloaded; the device has only their gradients
  /// Keeps a bfloat16 copy, made once per optimizer step, instead of converting in every pass.
  bool copies_to_bfloat16 = false;

  bool is_fixed(const WeightSpec& spec) const;
  /// Null unless the weight is quantized.
  const WeightFormat* format_of(const WeightSpec& spec) const;
  /// kByte for a quantized weight.
  DType type_of(const WeightSpec& spec) const;
  bool updates(const StoredTensor& tensor) const;
  /// A fused weight has a gradient for all its parts, or for none.
  bool updates_any(const WeightSpec& spec) const;
  /// Whether these tensors can be one weight at no cost: not quantized, and stored alike.
  bool can_stack(const WeightSpec& spec) const;
  /// Whether computing in bfloat16 takes a conversion.
  bool needs_bfloat16_copy(const WeightSpec& spec) const;
};

/// The dtype that a weight is computed in, given `kept`, the dtype that it is stored in.
DType type_in_use(const StoredTensor& tensor, DType kept, bool trains, DType compute);

/// The handle to a tensor that the model computes with. Its values are available only while its
/// block runs, so an operation keeps the handle for its backward pass, never the tensor.
class Weight {
 public:
  /// `layouts` has one for each part of the spec.
  Weight(const WeightSpec& spec, std::vector<Layout> layouts, const MeshCoordinate& place,
         const WeightStorage& weight_storage, at::Device device = at::kCPU,
         const Pod* pod = nullptr);
  Weight(const Weight&) = delete;
  Weight& operator=(const Weight&) = delete;

  /// This rank's part along tp; a matrix is [out, in], and stacked experts are [experts, out, in].
  /// See `Kernels::converts_weights` for its dtype.
  Tensor value() const;
  /// `value` for a quantized weight, in row order.
  std::vector<PackedBox> packed_boxes() const;
  const WeightFormat* format() const { return parameters_.front().format; }
  /// The rows of a linear's `value` that belong to a part, and this rank's columns of the whole
  /// matrix.
  Range outputs_of(size_t part) const;
  Range inputs() const { return used_boxes_.front().front().back(); }
  /// The float32 accumulator for the gradient of `value`; undefined if the weight is frozen.
  Tensor gradient() const;
  /// True only if all its parts are frozen.
  bool is_frozen() const { return is_frozen_; }

  const std::vector<Parameter>& parameters() const { return parameters_; }

  /// Its `flat` may be on the host.
  Stored stored(DType compute) const;
  /// Like `stored`, but returns the bfloat16 copy if there is one. The pieces must be up to date.
  Stored converted(DType compute, const Kernels& kernels);
  Stored stored_gradient(DType sent_as = at::kFloat) const {
    return {&fused_layout_, stored_gradient_, sent_as};
  }

  /// On a pod, these replace `converted`, `stored_gradient` and the collectives on them.
  void hold_gathered(DType compute, const Tensor& after);
  void reduce_gradient() { tiled_->reduce(close_gradient()); }

  /// Whether the parameters have changed since their replicas were last refreshed. Clears the flag.
  bool take_change() { return std::exchange(changed_, false); }
  void note_change() { changed_ = is_copy_stale_ = true; }

  /// For a DoRA magnitude: the row norms that it is divided by. They are kept until a weight
  /// changes.
  Tensor& dora_norms() const { return dora_norms_; }

  void hold(Tensor used) { used_ = std::move(used); }
  void release() { used_.reset(); }

  /// Does nothing if the gradient is open already, as a tied weight's is at its second use, or if
  /// the weight is frozen.
  void open_gradient(const Mesh& mesh);
  Tensor close_gradient() { return std::exchange(accumulator_, Tensor()); }

 private:
  void allocate(const WeightSpec& spec, const MeshCoordinate& place,
                const WeightStorage& weight_storage, at::Device device);
  void allocate(const WeightSpec& spec, const Pod& pod, const WeightStorage& weight_storage);
  DType type_used(DType compute) const;
  Tensor as_computed(const Tensor& used) const;

  std::vector<std::vector<Box>> used_boxes_;  ///< of each part; a matrix's as [out, in]
  FusedLayout fused_layout_;
  std::vector<Parameter> parameters_;  ///< views of `stored_` and `stored_gradient_`
  Tensor stored_;
  Tensor stored_gradient_;
  Tensor bfloat16_copy_;
  bool is_copy_stale_ = true;
  std::unique_ptr<TiledWeight> tiled_;
  bool is_frozen_;
  Tensor used_;
  Tensor accumulator_;
  bool changed_ = true;
  mutable Tensor dora_norms_;
};

/// Draws the initial values, which depend on the seed and the name but not on the mesh.
void initialize(const Parameter& parameter, uint64_t seed);

/// The same values for some rows of a matrix, in float32.
Tensor draw_rows(const StoredTensor& matrix, Range rows, uint64_t seed);

}  // namespace weft
