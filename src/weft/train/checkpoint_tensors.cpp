#include "weft/train/checkpoint_tensors.h"

#include "weft/base/log.h"
#include "weft/checkpoint/checkpoint.h"
#include "weft/weights/rounding.h"
#include "weft/weights/stored_weights.h"
#include "weft/weights/weight_writer.h"

namespace weft {
namespace {

/// Uses stochastic rounding after a change of `param_dtype`, because rounding to nearest would undo
/// most of the training so far.
Piece read_for(const Parameter& target, const StoredWeights& source, Range rows) {
  Piece block = source.read(target.stored.name, rows);
  const DType type = target.value.scalar_type();
  if (type != at::kFloat && type != source.find(target.stored.name).dtype) {
    round_stochastically({.stored = target.stored, .box = block.box, .value = block.values}, type,
                         /*seed=*/0);
  }
  return block;
}

void read_set(const Path& folder, const Mesh& mesh, const Decoder& decoder,
              const std::vector<Parameter>& targets) {
  std::optional<StoredWeights> source;
  if (mesh.is_first()) {
    std::vector<StoredTensor> needed;
    needed.reserve(targets.size());
    for (const Parameter& target : targets) needed.push_back(target.stored);
    source.emplace(folder, decoder.architecture(), needed);
  }
  for (const Parameter& target : targets) {
    const auto for_each_block = [&](const std::function<void(const Piece&)>& hand_out) {
      for (const Box& box : row_blocks(target.stored.shape)) {
        hand_out(source ? read_for(target, *source, box.front()) : Piece{box});
      }
    };
    if (!target.tiling) {
      for_each_block([&](const Piece& block) {
        scatter(mesh, *target.layout, block, {target.box, target.value});
      });
      continue;
    }
    const BoxesByHost boxes_by_host = boxes_by_host_of(*target.tiling, /*each_once=*/false);
    const DType type = target.value.scalar_type();
    xla::replace(target.value, target.tiling->upload(type, [&](const std::vector<Piece>& own) {
      for_each_block([&](const Piece& block) { scatter(mesh, boxes_by_host, block, own, type); });
    }));
  }
}

}  // namespace

FileSums write_checkpoint_tensors(Snapshot& snapshot, const Mesh& mesh, const Path& folder,
                                  const FinalWeights& weights, const Names& moments,
                                  int64_t max_shard_bytes) {
  Mapping names_in_files;
  for (size_t index = 0; const TensorInfo& weight : snapshot.list(0)) {
    names_in_files[weight.name] = weights.tensors()[index++].name;
  }
  FileSums files;
  for (size_t set = 0; set <= moments.size(); ++set) {
    const Path inside = set == 0 ? Path() : Path(optimizer_folder) / moments[set - 1];
    std::vector<TensorInfo> listed = snapshot.list(set);
    for (TensorInfo& tensor : listed) tensor.name = names_in_files.at(tensor.name);
    WeightWriter writer = set == 0 ? weights.writer(folder, listed)
                                   : WeightWriter(folder / inside, listed, max_shard_bytes);
    snapshot.stream(
        mesh, set, [&](const StoredTensor& /*tensor*/, const Tensor& rows) { writer.write(rows); });
    for (const auto& [name, sum] : writer.finish()) files[inside / name] = sum;
  }
  return files;
}

void read_checkpoint_tensors(const Path& folder, const Mesh& mesh, Decoder& decoder,
                             Optimizer* optimizer) {
  const log::Activity activity("loading " + folder.string());
  read_set(folder, mesh, decoder, decoder.saved_parameters());
  decoder.note_change();
  if (optimizer == nullptr) return;
  for (const auto& [name, pieces] : optimizer->state()) {
    read_set(folder / optimizer_folder / name, mesh, decoder, pieces);
  }
  optimizer->share_loaded_state();
}

}  // namespace weft
