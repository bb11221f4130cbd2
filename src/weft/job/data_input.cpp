#include "weft/job/data_input.h"

#include <cmath>
#include <numeric>
#include <set>

#include <fmt/ranges.h>

#include "weft/base/format.h"
#include "weft/base/log.h"
#include "weft/data/prompt_encoder.h"
#include "weft/data/selection.h"
#include "weft/job/found_sources.h"
#include "weft/job/streaming.h"

namespace weft {
namespace {

void check_data_settings(const DataSettings& settings, bool needs_dataset) {
  if (needs_dataset && settings.dataset.empty()) {
    reject("no data is given. Pass --dataset with files, a folder or a Hub id.");
  }
  if (settings.eval_split > 0 &&
      !(settings.eval_dataset.empty() && settings.dataset_test_split.empty())) {
    reject("eval_split and {} both say what to evaluate on. Give one of the two.",
           settings.eval_dataset.empty() ? "dataset_test_split" : "eval_dataset");
  }
  if (settings.eval_split > 1 && settings.eval_split != std::floor(settings.eval_split)) {
    reject("eval_split is {}; expected a fraction below 1, or a whole number of examples.",
           settings.eval_split);
  }
  for (const auto& [key, options, sources] :
       {std::tuple{"dataset", &settings.dataset_options, &settings.dataset},
        {"eval_dataset", &settings.eval_dataset_options, &settings.eval_dataset}}) {
    if (options->size() <= 1 || options->size() == sources->size()) continue;
    reject("{0}_options has {1}, and {0} names {2}. Give one item for each, or one for all.", key,
           counted(std::ssize(*options), "item"), counted(std::ssize(*sources), "source"));
  }
  const auto weights = std::ssize(settings.dataset_weights);
  if (needs_dataset && weights > 0 && weights != std::ssize(settings.dataset)) {
    reject("dataset_weights has {}, and dataset names {}. Give one weight for each.",
           counted(weights, "number"), counted(std::ssize(settings.dataset), "source"));
  }
}

bool any_source(const DataInput& data, const std::function<bool(const Dataset&)>& test) {
  return std::ranges::any_of(data.train.sources, test) ||
         std::ranges::any_of(data.eval.sources, test);
}

void warn_of_unused_data_settings(const DataInput& data, const Settings& settings, Command command,
                                  bool has_configs) {
  if (!settings.dataset_config.empty() && !has_configs) {
    log::warn("dataset_config has no effect, because no source has configs.");
  }
  const auto is_renamed = [](const Dataset& each) { return each.report.has_renamed_columns; };
  if (settings.columns.size() > settings.columns.count("reference") &&
      settings.dataset_text_field.empty() && settings.reward_funcs.empty() &&
      !any_source(data, is_renamed)) {
    log::warn("columns has no effect, because no file has a column that it names.");
  }
  if (settings.max_eval_samples && command == Command::train && data.eval.examples.size() == 0 &&
      (settings.reward_funcs.empty() || settings.do_eval == false)) {
    log::warn("max_eval_samples has no effect, because the run does not evaluate.");
  }
  const std::string& time = settings.chat_template_time;
  if (!time.empty() && time != resolve_template_time({}) &&
      !any_source(data, &Dataset::shows_time)) {
    log::warn("chat_template_time has no effect, because no chat template asks for the time.");
  }
}

void check_kinds_agree(const Split& split, const DataSettings& settings) {
  std::set<RowKind> kinds;
  std::set<RowUse> uses;
  for (const Dataset& data : split.sources) {
    kinds.insert(data.report.kinds.begin(), data.report.kinds.end());
    uses.insert(data.report.uses.begin(), data.report.uses.end());
  }
  if (uses.contains(RowUse::rated) && uses.size() > 1) {
    reject(
        "some files rate their answers with a label, and others do not.\nTrain on them separately, "
        "or "
        "pass --objective sft --on_bad_row skip to learn all but the bad answers.");
  }
  if (!kinds.contains(RowKind::pair) || uses.contains(RowUse::rated)) return;
  if (kinds.size() > 1) {
    reject(
        "some files have preference pairs, and others do not.\nTrain on them separately, or pass "
        "--objective sft to learn the chosen answers.");
  }
  if (settings.packing) {
    reject(
        "packing is true, and the rows are preference pairs, which cannot be packed.\nSet it to "
        "false. weft runs pairs without padding anyway.");
  }
}

/// Also updates the `sizes` of the sources. `cause` names the setting, if it leaves one empty.
void keep_only(Split& split, Indices kept, Indices& sizes, std::string_view cause) {
  auto begin = kept.begin();
  int64_t end_of_source = 0;
  for (size_t source = 0; source < sizes.size(); ++source) {
    end_of_source += sizes[source];
    const auto end = std::lower_bound(begin, kept.end(), end_of_source);
    if (begin == end) {
      reject("{} leaves none of the {} of {} to train on. Lower it, or leave it out.", cause,
             counted(sizes[source], "example"), split.sources[source].name);
    }
    sizes[source] = end - std::exchange(begin, end);
  }
  split.examples = split.examples.select(std::move(kept));
}

/// The objective that a method-specific setting implies, or empty if no such setting is given.
std::string implied_objective(const Settings& settings) {
  if (settings.loss_type == "nll" || settings.packing) return "sft";
  const bool is_dpo = settings.beta || !settings.ref_model.empty() || settings.loss_type != "auto";
  return is_dpo ? "dpo" : "";
}

/// All methods on pairs but the reward model's read them as DPO does, and so share their cache.
std::string objective_for_reading(const Settings& settings) {
  return settings.wants_pairs() && !settings.wants_classifier()
             ? "dpo"
             : std::string(settings.objective.name());
}

class Loader {
 public:
  Loader(Settings& settings, const ModelInput& model)
      : settings_(settings), model_(model), cache_(settings.cache_dir) {}

  /// Reads `dataset` without the files of `eval_dataset`. Moves what `eval_split` holds out to
  /// `held`.
  Split read_train(Split& held) {
    const std::string& split_name = settings_.dataset_train_split;
    std::vector<FoundSource> found = find(settings_.dataset, train_split());
    if (!split_name.empty() && split_name != "train") require_splits(found, "dataset_train_split");
    Names removed;
    if (!settings_.eval_dataset.empty() &&
        settings_.do_eval.value_or(settings_.eval_strategy != "no"))
      removed = remove_evaluated_files(found, find(settings_.eval_dataset, test_splits()));
    Split split = read_training_rows(
        settings_, [&](std::optional<int64_t> rows) { return read_mixed(found, rows, held); });
    if (!removed.empty()) {
      split.kept_from_training =
          fmt::format("{}{} is evaluated on, and so not trained on", removed.front(),
                      removed.size() > 1 ? fmt::format(", like {} more,", removed.size() - 1) : "");
    }
    return split;
  }

  /// Sources to evaluate on.
  struct EvalSources {
    std::vector<FoundSource> found;
    std::optional<int64_t> max_rows;
    bool is_mixed = false;  ///< by `dataset_weights`
  };

  /// The default data of `weft eval`: each source's test or validation split, or else its training
  /// data.
  EvalSources find_unnamed_eval() {
    Names splits = test_splits();
    splits.push_back(train_split().front());
    const std::vector<FoundSource> found = find(settings_.dataset, splits);
    const bool are_trained_on = std::ranges::all_of(found, [&](const FoundSource& each) {
      return each.source.split.empty() || each.source.split == splits.back() || each.has_own_split;
    });
    return {found, are_trained_on ? training_rows_to_evaluate() : settings_.max_eval_samples, true};
  }

  /// `eval_dataset`, or the test split of `dataset`.
  EvalSources find_eval(bool only_evaluates) {
    if (only_evaluates && !has_own_eval(settings_)) return find_unnamed_eval();
    if (settings_.eval_split > 0) return {find(settings_.dataset, train_split())};
    const std::string& name = settings_.dataset_test_split;
    const bool is_apart = !settings_.eval_dataset.empty();
    const std::vector<FoundSource> found =
        find(is_apart ? settings_.eval_dataset : settings_.dataset, test_splits());
    if (only_evaluates && !is_apart && !name.empty() && name == settings_.dataset_train_split) {
      // A source without splits is all training data.
      if (name != "train") require_splits(found, "dataset_train_split");
      return {found, training_rows_to_evaluate(), true};
    }
    for (const FoundSource& each : found) {
      // Otherwise the run would be evaluated on its training data.
      if (!is_apart) require_splits({&each, 1}, "dataset_test_split");
    }
    if (!name.empty() && name != "test") require_splits(found, "dataset_test_split");
    const std::string& split = found.front().source.split;
    const auto has_it = [&](const FoundSource& each) { return each.source.split == split; };
    // So that `weft eval` on the run's settings scores the same rows.
    if (!is_apart && std::ranges::all_of(found, has_it)) settings_.dataset_test_split = split;
    return {found, settings_.max_eval_samples};
  }

  Split read_eval(bool only_evaluates) {
    const auto [found, max_rows, is_mixed] = find_eval(only_evaluates);
    Split none;
    return is_mixed ? read_mixed(found, max_rows, none) : read_together(found, max_rows);
  }

  /// Fails early, before the slow work of reading the training data.
  void require_test_split() {
    find(settings_.dataset, train_split());
    std::string fault;
    try {
      for (const FoundSource& each : find(settings_.dataset, test_splits())) {
        if (each.source.split.empty()) fault = each.name + " has no splits.";
      }
    } catch (const InputError& error) {
      fault = error.what();
    }
    if (fault.empty()) return;
    reject(
        "the settings ask for evaluation, and there is no data for it: {}\nPass --eval_dataset or "
        "--eval_split, or turn it off with --do_eval false.{}",
        fault,
        settings_.reward_funcs.empty() || settings_.objective != "auto"
            ? ""
            : "\nTo train on the rewards, and not on the rows' answers, pass --objective grpo.");
  }

  DataFile first_training_file() {
    return find(settings_.dataset, train_split()).front().source.files.at(0);
  }

  bool has_configs() const { return has_configs_; }

 private:
  std::optional<int64_t> training_rows_to_evaluate() const {
    if (!settings_.max_train_samples) return settings_.max_eval_samples;
    return std::min(*settings_.max_train_samples, settings_.max_eval_samples.value_or(INT64_MAX));
  }

  std::vector<FoundSource> find(Names& names, const Names& splits) {
    const bool is_for_eval = &names == &settings_.eval_dataset;
    OptionsOfSources options =
        is_for_eval ? settings_.eval_dataset_options : settings_.dataset_options;
    // The options select training rows, and another split of the source is read in full.
    if (!is_for_eval && std::ranges::count(splits, train_split().front()) == 0) {
      for (SourceOptions& each : options) {
        if (const std::string own = SplitSlice::parse(each.split).name;
            std::ranges::count(splits, own) > 0)
          reject("the split {} is trained on, so it cannot be evaluated on.\nPass --eval_split.",
                 own);
        each = each.for_other_split();
      }
    }
    std::vector<FoundSource> found = find_sources(names, options, settings_.dataset_config, splits);
    for (const FoundSource& each : found) has_configs_ |= !each.source.config.empty();
    return found;
  }

  Names train_split() const {
    return {settings_.dataset_train_split.empty() ? "train" : settings_.dataset_train_split};
  }

  Names test_splits() const {
    const std::string& name = settings_.dataset_test_split;
    if (!name.empty()) return {name};
    Names splits{"test", "validation"};
    if (settings_.eval_dataset.empty()) std::erase(splits, settings_.dataset_train_split);
    return splits;
  }

  /// Empty if rows are truncated at `max_length`.
  std::optional<int64_t> context_length() const {
    if (settings_.truncation.value_or(true)) return std::nullopt;
    return std::max(model_.architecture().context_length(), *settings_.max_length);
  }

  Dataset read(std::span<const FoundSource> found, std::optional<int64_t> max_rows) const {
    std::vector<DataFile> files;
    for (const FoundSource& each : found) {
      files.insert(files.end(), each.source.files.begin(), each.source.files.end());
    }
    Mapping columns = settings_.columns;
    columns.erase("reference");  // Only reward functions read it.
    std::optional<PromptEncoder> prompts;
    if (settings_.objective == "grpo" || settings_.objective == "distill")
      prompts.emplace(model_.text(), settings_, model_.architecture());
    const DatasetOptions options{
        .tokenizing = {.reading = {columns,
                                   settings_.dataset.size() + settings_.eval_dataset.size() > 1,
                                   std::string(settings_.sample_by.name()), max_rows,
                                   objective_for_reading(settings_), implied_objective(settings_),
                                   !settings_.dataset_text_field.empty()},
                       .max_length = *settings_.max_length,
                       .context_length = context_length(),
                       .skip_bad_rows = settings_.on_bad_row == "skip",
                       .on_long_row = settings_.on_long_row},
        .vocabulary = model_.architecture().vocabulary,
        .scope = {settings_.assistant_only_loss, settings_.completion_only_loss.value_or(true)},
        .overwrite_cache = settings_.overwrite_cache,
        .prompts = prompts ? &*prompts : nullptr};
    return read_dataset(list_names(found), files, options, model_.text(), cache_);
  }

  Split read_together(std::span<const FoundSource> found, std::optional<int64_t> max_rows) const {
    Split split{{read(found, max_rows)}};
    split.examples = Examples({split.sources.front().part});
    return split;
  }

  Split read_separately(std::span<const FoundSource> found, std::optional<int64_t> max_rows) const {
    const Numbers& weights = settings_.dataset_weights;
    const double total = std::reduce(weights.begin(), weights.end());
    Split split;
    std::vector<Examples::Part> parts;
    for (size_t index = 0; index < found.size(); ++index) {
      std::optional<int64_t> share;
      if (max_rows) share = std::max<int64_t>(1, std::llround(*max_rows * weights[index] / total));
      parts.push_back(split.sources.emplace_back(read(found.subspan(index, 1), share)).part);
    }
    split.examples = Examples(std::move(parts));
    return split;
  }

  Split read_mixed(std::span<const FoundSource> found, std::optional<int64_t> max_rows,
                   Split& held) const {
    Split split = settings_.dataset_weights.size() > 1 ? read_separately(found, max_rows)
                                                       : read_together(found, max_rows);
    Indices sizes;
    for (const Dataset& data : split.sources) sizes.push_back(data.size());
    if (settings_.deduplicate) {
      Indices kept = distinct(split.examples);
      split.duplicates = split.examples.size() - std::ssize(kept);
      keep_only(split, std::move(kept), sizes, "deduplicate");
    }
    if (settings_.eval_split > 0) held.examples = hold_out_of(split, sizes);
    if (sizes.size() > 1) {
      split.mixed_counts = mixed_counts(sizes, settings_.dataset_weights,
                                        settings_.dataset_stopping_strategy == "all_exhausted");
      split.mixed_sizes = sizes;
      split.examples = split.examples.select(mix(sizes, split.mixed_counts));
    }
    return split;
  }

  /// Runs before mixing, so that a repeated example cannot end up in both splits. Updates `sizes`.
  Examples hold_out_of(Split& split, Indices& sizes) const {
    const double asked = settings_.eval_split;
    const Examples all = split.examples;
    // In floating point, 0.07 × 100 is slightly more than 7.
    const int64_t count =
        std::llround(asked < 1 ? std::ceil(asked * all.size() * (1 - 1e-12)) : asked);
    HeldOut parts = hold_out(all, count);
    split.held_out = std::ssize(parts.held);
    if (split.held_out > count) {
      split.kept_from_training = fmt::format(
          "eval_split holds out {} more, so that no copy of a held example is trained on",
          format_count(split.held_out - count));
    }
    keep_only(split, std::move(parts.kept), sizes, fmt::format("eval_split {}", asked));
    parts.held.resize(std::min(split.held_out, settings_.max_eval_samples.value_or(INT64_MAX)));
    return all.select(std::move(parts.held));
  }

  Settings& settings_;
  const ModelInput& model_;
  TokenCache cache_;
  bool has_configs_ = false;
};

}  // namespace

bool Split::has_chats() const {
  return std::ranges::any_of(sources, [](const Dataset& data) { return data.report.has_chats; });
}

bool Split::has_rows_for(RowUse use) const {
  return std::ranges::any_of(sources,
                             [&](const Dataset& data) { return data.report.uses.contains(use); });
}

bool has_own_eval(const DataSettings& settings) {
  return !settings.eval_dataset.empty() || !settings.dataset_test_split.empty() ||
         settings.eval_split > 0;
}

EvalFiles::EvalFiles(Settings& settings, const ModelInput& model, Command command) {
  const bool only_evaluates = command != Command::train;
  check_data_settings(settings, !only_evaluates || settings.eval_dataset.empty());
  Loader loader(settings, model);
  if (!only_evaluates && !has_own_eval(settings)) loader.require_test_split();
  const Loader::EvalSources sources = loader.find_eval(only_evaluates);
  name = list_names(sources.found);
  max_rows = sources.max_rows;
  for (const FoundSource& each : sources.found)
    std::ranges::copy(each.source.files, std::back_inserter(files));
}

DataFile first_training_file(Settings settings, const ModelInput& model) {
  check_data_settings(settings, /*needs_dataset=*/true);
  return Loader(settings, model).first_training_file();
}

DataInput::DataInput(Settings& settings, const ModelInput& model, Command command,
                     bool reads_eval) {
  const bool only_evaluates = command == Command::eval || command == Command::generate;
  check_data_settings(settings, !only_evaluates || settings.eval_dataset.empty());
  Loader loader(settings, model);
  const bool evaluates = command == Command::train
                             ? settings.do_eval.value_or(has_own_eval(settings))
                             : only_evaluates && has_own_eval(settings);
  if (evaluates && !has_own_eval(settings)) loader.require_test_split();
  if (!only_evaluates || settings.eval_split > 0) train = loader.read_train(eval);
  if ((evaluates || only_evaluates) && settings.eval_split == 0 && reads_eval)
    eval = loader.read_eval(only_evaluates);
  if (command == Command::train && !evaluates) eval = {};
  for (const Split* split : {&train, &eval}) check_kinds_agree(*split, settings);
  warn_of_unused_data_settings(*this, settings, command, loader.has_configs());
  settings.chat_template_time =
      any_source(*this, &Dataset::shows_time) ? model.text().source().time : "";
}

Examples in_rows(const Split& split, const DataSettings& settings) {
  return settings.packing ? pack(split.examples, *settings.max_length) : split.examples;
}

}  // namespace weft
