#include "weft/train/checkpoint_tensors.h"

#include "weft/checkpoint/checkpoint.h"

namespace weft {

FileSums write_checkpoint_tensors(Snapshot& snapshot, const Mesh& mesh, const Path& folder,
                                  const FinalWeights& weights, const Names& moments,
                                  int64_t max_shard_bytes) {
  Mapping names_in_files;
  for (size_t index = 0; const TensorInfo& weight : snapshot.list(0)) {
    names_in_files[weight.name] = weights.tensors()[index++].name;
  }
  const bool in_parallel = !snapshot.is_of_pod() && can_write_in_parallel(mesh, folder);
  FileSums files;
  for (size_t set = 0; set <= moments.size(); ++set) {
    const Path inside = set == 0 ? Path() : Path(optimizer_folder) / moments[set - 1];
    std::vector<TensorInfo> listed = snapshot.list(set);
    for (TensorInfo& tensor : listed) tensor.name = names_in_files.at(tensor.name);
    WeightWriter writer = set == 0 ? weights.writer(folder, listed)
                                   : WeightWriter(folder / inside, listed, max_shard_bytes);
    FileSums sums;
    if (in_parallel) {
      ParallelWriter shared(mesh, folder / inside, &writer);
      sums = snapshot.write_in_parallel(mesh, set, shared);
    } else {
      snapshot.stream(mesh, set,
                      [&](const auto& /*tensor*/, const Tensor& rows) { writer.write(rows); });
      sums = writer.finish();
    }
    for (const auto& [name, sum] : sums) files[inside / name] = sum;
  }
  return files;
}

void help_write_checkpoint(Snapshot& snapshot, const Mesh& mesh, size_t sets) {
  const bool in_parallel = !snapshot.is_of_pod() && can_write_in_parallel(mesh, {});
  for (size_t set = 0; set < sets; ++set) {
    if (in_parallel) {
      ParallelWriter shared(mesh, {}, nullptr);
      snapshot.write_in_parallel(mesh, set, shared);
    } else {
      snapshot.stream(mesh, set, {});
    }
  }
}

}  // namespace weft
