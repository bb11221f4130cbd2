#include "weft/train/checkpoint_loader.h"

#include <ATen/ops/empty.h>

#include "weft/base/log.h"
#include "weft/checkpoint/checkpoint.h"
#include "weft/checkpoint/partial_crc.h"
#include "weft/mesh/json_messages.h"
#include "weft/mesh/whole_rows.h"
#include "weft/weights/rounding.h"
#include "weft/weights/safetensors.h"
#include "weft/weights/stored_weights.h"

namespace weft {
namespace {

/// Whether this rank has rank 0's checkpoint, whose manifest has that checksum, under this path.
bool sees_checkpoint(const Path& folder, const std::string& of_manifest) {
  try {
    return FileSum::of(read_file(folder / manifest_file)).checksum == of_manifest &&
           std::ranges::all_of(Checkpoint::open(folder).files, [&](const auto& file) {
             return InputFile(folder / file.first).size() == file.second.bytes;
           });
  } catch (const InputError&) {
    return false;
  }
}

class CheckpointLoader {
 public:
  CheckpointLoader(Path folder, const Mesh& mesh, Decoder& decoder)
      : folder_(std::move(folder)), mesh_(mesh), decoder_(decoder) {}

  /// From now on it computes the CRCs of what it reads, and reads in parallel where it can.
  void start_checking() {
    checks_ = true;
    if (mesh_.is_first()) expected_ = Checkpoint::open(folder_).files;
    const Json first = from_rank_zero(
        mesh_, mesh_.is_first() ? Json{folder_.string(),
                                       FileSum::of(read_file(folder_ / manifest_file)).checksum}
                                : Json());
    folder_ = first[0].get<std::string>();
    in_parallel_ =
        mesh_.pod() == nullptr && holds_on_all_ranks(mesh_, sees_checkpoint(folder_, first[1]));
  }

  void load(Optimizer* optimizer) {
    const log::Activity activity("loading " + folder_.string());
    load_set({}, decoder_.saved_parameters());
    decoder_.note_change();
    if (optimizer == nullptr) return;
    for (const auto& [name, pieces] : optimizer->state())
      load_set(Path(optimizer_folder) / name, pieces);
    optimizer->share_loaded_state();
  }

  /// Collective.
  bool crcs_match() const {
    std::map<std::string, uint32_t> sums;
    for (const Json& terms : to_rank_zero(mesh_, crcs_)) {
      for (const auto& [name, term] : terms.items()) sums[name] ^= term.get<uint32_t>();
    }
    return holds_on_all_ranks(mesh_, std::ranges::all_of(sums, [&](const auto& file) {
                                return expected_.at(file.first).crc32 == file.second;
                              }));
  }

 private:
  /// Some rows in the target's dtype. After a change of `param_dtype` it rounds stochastically,
  /// because rounding to nearest would undo most of the training so far.
  Piece read(const Parameter& target, const FileTensor& source, const Path& inside, Range rows) {
    Piece block{whole_box(source.info.shape)};
    block.box.front() = rows;
    block.values = at::empty(shape_of(block.box), source.info.dtype);
    source.read_rows(rows, block.values);
    if (checks_) {
      const int64_t row_bytes = safetensors::byte_count(source.info) / source.info.shape.front();
      const int64_t end = source.extents.front().begin + rows.end * row_bytes;
      crcs_[inside / source.file->path().filename()] ^=
          crc_term({static_cast<const char*>(block.values.const_data_ptr()), block.values.nbytes()},
                   source.file->size() - end);
    }
    const DType type = target.value.scalar_type();
    if (type != source.info.dtype) block.values = block.values.to(at::kFloat);
    if (type != source.info.dtype && type != at::kFloat) {
      round_stochastically({.stored = target.stored, .box = block.box, .value = block.values}, type,
                           /*seed=*/0);
    }
    return block;
  }

  /// Rank 0 reads the bytes that no rank loads: headers, and tensors such as a vision tower's.
  void check_the_rest(const StoredWeights& source, const Path& inside) {
    std::map<std::string, std::map<int64_t, int64_t>> loaded;
    for (const std::string& name : source.names()) {
      const FileTensor& tensor = source.in_file(name);
      loaded[inside / tensor.file->path().filename()][tensor.extents.front().begin] =
          safetensors::byte_count(tensor.info);
    }
    for (const auto& [name, sum] : expected_) {
      if (!sum.crc32 || Path(name).parent_path() != inside) continue;
      const InputFile file(folder_ / name);
      loaded[name][sum.bytes] = 0;
      for (int64_t done = 0; const auto& [offset, bytes] : loaded[name]) {
        if (offset > done) crcs_[name] ^= crc_term(file, {done, offset});
        done = offset + bytes;
      }
    }
  }

  void load_set(const Path& inside, const std::vector<Parameter>& targets) {
    std::optional<StoredWeights> source;
    if (mesh_.is_first() || in_parallel_) {
      std::vector<StoredTensor> needed;
      needed.reserve(targets.size());
      for (const Parameter& target : targets) needed.push_back(target.stored);
      source = StoredWeights::of_checkpoint(inside.empty() ? folder_ : folder_ / inside,
                                            decoder_.architecture(), needed);
    }
    for (const Parameter& target : targets) {
      const auto rows_in_file = [&](Range rows) {
        return read(target, source->in_file(target.stored.name), inside, rows);
      };
      if (in_parallel_) {
        scatter_in_parallel(mesh_, *target.layout, {target.box, target.value},
                            target.value.scalar_type(),
                            [&](Range rows) { return rows_in_file(rows).values; });
      } else {
        load_through_rank_zero(target, rows_in_file);
      }
    }
    if (checks_ && mesh_.is_first()) check_the_rest(*source, inside);
  }

  void load_through_rank_zero(const Parameter& target,
                              const std::function<Piece(Range)>& rows_in_file) const {
    const auto for_each_block = [&](const std::function<void(const Piece&)>& hand_out) {
      for (const Box& box : row_blocks(target.stored.shape))
        hand_out(mesh_.is_first() ? rows_in_file(box.front()) : Piece{box});
    };
    if (!target.tiling) {
      for_each_block([&](const Piece& block) {
        scatter(mesh_, *target.layout, block, {target.box, target.value});
      });
      return;
    }
    const BoxesByHost boxes_by_host = boxes_by_host_of(*target.tiling, /*each_once=*/false);
    const DType type = target.value.scalar_type();
    xla::replace(target.value, target.tiling->upload(type, [&](const std::vector<Piece>& own) {
      for_each_block([&](const Piece& block) { scatter(mesh_, boxes_by_host, block, own, type); });
    }));
  }

  Path folder_;
  const Mesh& mesh_;
  Decoder& decoder_;
  bool checks_ = false;
  bool in_parallel_ = false;
  FileSums expected_;                     ///< only on rank 0
  std::map<std::string, uint32_t> crcs_;  ///< this rank's terms, by file
};

}  // namespace

void load_checkpoint(const Path& folder, const Mesh& mesh, Decoder& decoder, Optimizer* optimizer) {
  CheckpointLoader(folder, mesh, decoder).load(optimizer);
}

bool load_and_check_checkpoint(const Path& folder, const Mesh& mesh, Decoder& decoder,
                               Optimizer* optimizer) {
  CheckpointLoader loader(folder, mesh, decoder);
  loader.start_checking();
  loader.load(optimizer);
  return loader.crcs_match();
}

}  // namespace weft
