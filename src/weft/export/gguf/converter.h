#pragma once

#include <set>

#include "weft/export/gguf/gguf_file.h"
#include "weft/export/gguf/targets.h"
#include "weft/model/stored_tensor.h"

namespace weft::gguf {

/// Some rows of one of the model's tensors, as float32.
using ReadWeight = std::function<Tensor(const StoredTensor& tensor, Range rows)>;

/// A linear layer as [out, in]. Its operations change the bias with the weight.
struct LazyLinear {
  LazyLinear rows(const Indices& indices) const;
  LazyLinear scaled(double factor) const;
  LazyLinear with_input_scaled(double factor) const { return {weight.scaled(factor), bias}; }
  static LazyLinear concatenate(const std::vector<LazyLinear>& linears);

  LazyTensor weight;
  std::optional<LazyTensor> bias;
};

/// Collects a model's tensors and fields under llama.cpp's names. Tensors are named within the
/// current block on both sides.
class Converter {
 public:
  Converter(const Architecture& architecture, ReadWeight read);

  /// Whether the target is one of the space-separated names.
  bool is(std::string_view names) const;

  /// Refuses the model unless llama.cpp computes what it does. `feature` is what llama.cpp lacks.
  void require(bool holds, std::string_view feature) const;

  /// Without a layer, names are whole.
  void enter(std::optional<int64_t> layer);

  LazyTensor take(const std::string& name);
  LazyLinear take_linear(const std::string& module);
  /// With the model's `norm_offset` added.
  LazyLinear take_norm(const std::string& module);

  void add(const std::string& name, LazyTensor values);
  /// A weight, and its bias if it has one.
  void add(const std::string& module, const LazyLinear& linear);
  /// The same for a linear of a `kind` in `Target::biases`.
  void add(const std::string& module, LazyLinear linear, std::string_view kind);

  /// A field under the target's name.
  void set(std::string_view key, Json value);

  /// Fails if a tensor of the model has not been taken.
  Contents finish() &&;

  const Architecture& model;
  const Target& target;
  int64_t context_length;
  std::vector<std::string> notes;  ///< for the user: where llama.cpp differs

 private:
  ReadWeight read_;
  std::map<std::string, StoredTensor> stored_;
  std::set<std::string> taken_;
  std::string source_prefix_;
  std::string prefix_;
  Contents contents_;
};

}  // namespace weft::gguf
