#include "weft/job/batch_loader.h"

namespace weft {

BatchLoader::BatchLoader(const Job& job, const Examples& examples, const Decoder& decoder)
    : examples_(examples), decoder_(decoder), limit_(job.micro_batch()) {
  if (job.budget.execution.shares_prefixes) sharing_ = PrefixSharing(decoder.architecture());
  if (const Pod* pod = decoder.mesh().pod()) {
    static_shape_ = static_shape_for(examples, pod->shape, limit_.tokens);
    limit_.tokens = static_shape_->tokens;
  }
}

RankShare BatchLoader::distribute_rows(const Rows& rows) const {
  const Mesh& mesh = decoder_.mesh();
  if (!static_shape_) return weft::distribute_rows(examples_, rows, mesh.place(), limit_, sharing_);
  RankShare share = weft::distribute_rows(examples_, rows, {mesh.shape_of_devices()}, limit_);
  for (size_t index = 0; index < share.micro_batches.size(); ++index) {
    Rows& all = share.micro_batches[index];
    all.clear();
    for (const Rows& some : share.of_all_ranks[index])
      all.insert(all.end(), some.begin(), some.end());
  }
  return share;
}

Batch BatchLoader::batch(const RankShare& share, size_t index,
                         std::optional<RandomKey> dropout) const {
  const Mesh& mesh = decoder_.mesh();
  const Rows& rows = share.micro_batches[index];
  Batch batch = static_shape_ ? make_batch(examples_, share.of_all_ranks[index], *static_shape_)
                              : make_batch(examples_, rows, mesh.place(), sharing_,
                                           decoder_.architecture().has_recurrent_layers());
  if (dropout) batch.dropout_keys = dropout_keys(batch, examples_.in_rows(rows), *dropout);
  return batch.to(decoder_.device(), mesh.pod());
}

}  // namespace weft
