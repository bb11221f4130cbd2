#include "weft/job/streaming.h"

#include <numeric>

#include "weft/base/format.h"
#include "weft/weights/digest.h"

namespace weft {
namespace {

Examples first_examples(const Examples& examples, int64_t count) {
  Indices chosen(count);
  std::iota(chosen.begin(), chosen.end(), 0);
  return examples.select(std::move(chosen));
}

int64_t as_row_count(double rows) { return static_cast<int64_t>(std::clamp(rows, 1.0, 1e15)); }

int64_t rows_of_the_run(const Settings& settings) {
  int64_t batch = settings.total_batch_size;
  // With `prepare_only`, `total_batch_size` has not been derived from the per-device batch size.
  if (const auto rows = settings.per_device_train_batch_size; rows && settings.prepare_only) {
    batch = *rows * intended_mesh(settings).size(data_axes);
  }
  const double batches = divide_up(*settings.max_steps, settings.num_iterations);
  return as_row_count(batches * batch * settings.gradient_accumulation_steps /
                      settings.group_size());
}

}  // namespace

Split read_training_rows(const Settings& settings,
                         const std::function<Split(std::optional<int64_t>)>& read) {
  if (!settings.dataset_streaming) return read(settings.max_train_samples);
  const int64_t needed = rows_of_the_run(settings);
  const int64_t most = settings.max_train_samples.value_or(INT64_MAX);
  int64_t read_before = 0;
  for (int64_t asked = std::min(needed, most);;) {
    Split split = read(asked);
    // Fewer than were read, if rows are packed or dropped.
    const int64_t rows = in_rows(split, settings).rows();
    if (rows >= needed) {
      if (!settings.packing) split.examples = first_examples(split.examples, needed);
      split.kept_from_training = fmt::format("dataset_streaming takes the first {}, for max_steps",
                                             counted(needed, "row"));
      return split;
    }
    int64_t read_now = 0;
    for (const Dataset& source : split.sources) read_now += source.report.counts.rows;
    const bool has_ended = split.sources.size() == 1 ? read_now < asked : read_now == read_before;
    if (has_ended || asked == most) return split;
    read_before = read_now;
    constexpr double margin = 1.05;
    asked = std::min(most, as_row_count(margin * asked * needed / rows + 1));
  }
}

DataIdentity identify_training_data(const DataSettings& settings, const Examples& examples) {
  if (!settings.dataset_streaming || examples.is_packed()) return DataIdentity::of(examples);
  Digest digest;
  for (int64_t index = 0; index < examples.size(); ++index) {
    for (const ExampleView& side : examples[index].sides()) {
      const std::array length{std::ssize(side.ids)};
      digest.add(std::span<const int64_t>(length));
      digest.add(side.ids);
      digest.add(side.labels);
    }
    if (const Json fields = examples.fields(index); !fields.is_null())
      digest.add(std::span<const char>(to_bytes(fields)));
  }
  return {examples.rows(), examples.tokens(), digest.text()};
}

RunState with_longer_stream(RunState saved, const DataSettings& settings,
                            const Examples& examples) {
  const int64_t had = saved.data.examples;
  Position& position = saved.progress.position;
  const bool has_repeated = position.epoch > 1 || (position.epoch == 1 && position.row > 0);
  if (!settings.dataset_streaming || settings.shuffle || examples.is_packed() || has_repeated ||
      examples.size() <= had ||
      identify_training_data(settings, first_examples(examples, had)) != saved.data) {
    return saved;
  }
  saved.data = identify_training_data(settings, examples);
  if (position.epoch == 1) position = {0, had};
  return saved;
}

}  // namespace weft
