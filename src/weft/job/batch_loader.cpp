#include "weft/job/batch_loader.h"

namespace weft {

BatchOptions pooling_for(const Architecture& classifier) {
  return {[pad = classifier.classifier_pad_token](const ExampleView& segment, size_t /*side*/) {
    size_t after = segment.ids.size();
    while (after > 1 && segment.ids[after - 1] == pad) --after;
    std::vector<int32_t> labels(segment.ids.size() + 1, no_target);
    labels[after] = 0;
    return labels;
  }};
}

BatchLoader::BatchLoader(const Job& job, const Examples& examples, const Decoder& decoder,
                         BatchOptions options)
    : examples_(examples),
      neftune_alpha_(job.settings.neftune_noise_alpha),
      decoder_(decoder),
      options_(std::move(options)),
      limit_(job.micro_batch()) {
  if (job.budget.execution.shares_prefixes) sharing_ = PrefixSharing(decoder.architecture());
  if (options_.teacher != nullptr) sharing_ = sharing_.limited_by(PrefixSharing(*options_.teacher));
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

Batch BatchLoader::unpadded_batch(const Rows& rows) const {
  std::vector<ExampleView> segments = all_sides(views_of(examples_, rows));
  std::vector<std::vector<int32_t>> labels(options_.relabel ? segments.size() : 0);
  for (size_t index = 0; index < labels.size(); ++index) {
    labels[index] = options_.relabel(segments[index], examples_.has_pairs() ? index % 2 : 0);
    segments[index].labels = labels[index];
  }
  const Mesh& mesh = decoder_.mesh();
  const bool in_runs = decoder_.architecture().has_recurrent_layers() ||
                       (options_.teacher != nullptr && options_.teacher->has_recurrent_layers());
  return make_batch(segments, {mesh.index(Axis::sp), mesh.size(Axis::sp), in_runs}, sharing_);
}

Batch BatchLoader::batch(const RankShare& share, size_t index,
                         std::optional<RandomKey> dropout) const {
  const Mesh& mesh = decoder_.mesh();
  const Rows& rows = share.micro_batches[index];
  Batch batch = static_shape_ ? make_batch(examples_, share.of_all_ranks[index], *static_shape_)
                              : unpadded_batch(rows);
  if (dropout) batch.dropout_keys = dropout_keys(batch, examples_.in_rows(rows), *dropout);
  if (dropout && neftune_alpha_ > 0)
    batch.noise_sizes = neftune_sizes(batch, neftune_alpha_, decoder_.architecture().hidden);
  return batch.to(decoder_.device(), mesh.pod());
}

}  // namespace weft
