#include "weft/settings/related_keys.h"

#include <fmt/ranges.h>

#include "weft/base/error.h"
#include "weft/base/format.h"
#include "weft/mesh/axes.h"
#include "weft/settings/device_keys.h"
#include "weft/settings/generation_keys.h"
#include "weft/settings/mesh_values.h"
#include "weft/settings/method_keys.h"
#include "weft/settings/sharing_keys.h"

namespace weft {
namespace {

constexpr double usual_eval_steps = 500;

template <typename Value>
void fold(const Reading& reading, const std::string& key, Value& field, const Value& value) {
  const std::string& target = find_setting(key)->stands_for;
  if (reading.has(target) && field != value) {
    reject("{} makes {} {}, but {} is {}. Give one of the two.", reading.where(key), target, value,
           reading.where(target), field);
  }
  field = value;
}

/// Resolves `key` asking for something that `switch_key` turns off. A flag overrides the file.
/// Within a file the switch wins, as in transformers, whose users leave unused keys in their files.
void settle(Reading& reading, const std::string& key, const std::string& switch_key) {
  if (reading.wins(key, switch_key)) {
    reading.forget(switch_key);
    return;
  }
  const std::string word = reading.word(switch_key);
  if (reading.is_flag(key)) {
    reject("{} contradicts {}, which is {}. Give one of the two.", reading.where(key),
           reading.where(switch_key), word);
  }
  reading.notes.push_back(fmt::format("{} has no effect: {} is {}.", key, switch_key, word));
  reading.forget(key);
}

void combine_model_keys(Reading& reading) {
  Settings& all = reading.settings;
  const std::string weights = std::exchange(all.checkpoint_path, {});
  if (weights.empty()) return;
  std::error_code ignored;
  const bool is_file = std::filesystem::is_regular_file(weights, ignored);
  if ((is_file || weights.ends_with(".easy")) && all.base_model.empty()) {
    all.base_model = all.model;
  } else if (!all.model.empty() && all.model != weights) {
    reading.notes.emplace_back("model has no effect: checkpoint_path names the weights.");
    if (all.base_model.empty()) all.model_revision.clear();
  }
  all.model = weights;
}

void combine_data_keys(Reading& reading, Command command) {
  Settings& all = reading.settings;
  if (const auto rows = all.per_device_train_batch_size) {
    if (command == Command::data && all.dataset_streaming) {
      all.total_batch_size = *rows * intended_mesh(all).size(data_axes);
    } else if (command == Command::train && !all.prepare_only) {
      const MeshShape mesh = mesh_of(all, placement_of(all, command).ranks());
      fold(reading, "per_device_train_batch_size", all.total_batch_size,
           *rows * mesh.size(data_axes));
    }
  }
  if (!all.dataset_text_field.empty()) {
    fold(reading, "dataset_text_field", all.columns, Mapping{{"text", all.dataset_text_field}});
  }
  if ((command == Command::eval || command == Command::generate) &&
      reading.wins("dataset", "eval_dataset"))
    reading.forget("eval_dataset");
  if (all.max_length == 1) {
    reject("{} is 1; expected at least 2, or 0 for no limit.", reading.where("max_length"));
  }
  if (!all.truncation) all.truncation = all.max_length > 0;
  // TRL has one key for chats and one for completions. If either is true, the user meant that one.
  if (const auto answers = all.completion_only_loss) {
    all.assistant_only_loss =
        *answers || (reading.has("assistant_only_loss") && all.assistant_only_loss);
    all.completion_only_loss = all.assistant_only_loss;
  }
}

void combine_length_keys(Reading& reading) {
  Settings& all = reading.settings;
  if (all.max_steps == -1) reading.forget("max_steps");
  if (all.max_training_steps == -1) reading.forget("max_training_steps");
  const std::optional<int64_t> batches = all.max_training_steps;
  if (!batches) return;
  if (all.max_steps) {
    reject("{} and {} both give the run's length. Give one of the two.",
           reading.where("max_training_steps"), reading.where("max_steps"));
  }
  all.max_steps = *batches / all.gradient_accumulation_steps;
  if (all.max_steps == 0) {
    reject(
        "{} is {} batches, and one step takes {}.\nRaise it, or give the number of steps as "
        "max_steps.",
        reading.where("max_training_steps"), *batches, all.gradient_accumulation_steps);
  }
}

/// Leaves `dataset_streaming` true only if it has an effect.
void combine_streaming_keys(Reading& reading, Command command) {
  Settings& all = reading.settings;
  if (!all.dataset_streaming) return;
  if (!all.max_steps || all.eval_split > 0) {
    all.dataset_streaming = false;
    if (!find_setting("dataset_streaming")->used_by(command)) return;
    reading.notes.push_back(fmt::format(
        "dataset_streaming has no effect: {}.",
        all.max_steps ? "eval_split draws from all rows" : "without max_steps, all rows are used"));
    return;
  }
  // As in TRL. It also lets an extended run continue with the next rows.
  if (!reading.has("shuffle")) all.shuffle = false;
}

void combine_optimizer_keys(Reading& reading) {
  Settings& all = reading.settings;
  if (all.embedding_learning_rate && all.learning_rate == 0) {
    reject("{} needs a learning_rate above 0.\nTo train only the embeddings, use frozen_weights.",
           reading.where("embedding_learning_rate"));
  }
  if (all.warmup_steps == 0) reading.forget("warmup_steps");
  if (const auto ratio = std::exchange(all.warmup_ratio, {}); ratio > 0) {
    fold(reading, "warmup_ratio", all.warmup_steps, *ratio);
  }
  if (all.decay_steps && all.scheduler != "wsd" && reading.wins("scheduler", "decay_steps")) {
    reading.notes.push_back(
        fmt::format("decay_steps has no effect: scheduler is {}.", all.scheduler));
    reading.forget("decay_steps");
  }
  if (reading.has("max_grad_norm") && is_among(reading.word("max_grad_norm"), "none null ")) {
    reading.notes.emplace_back(
        "max_grad_norm is null, which turns clipping off, as in transformers.");
  }
  // EasyDeL's scripts give an end rate whatever their schedule.
  if (reading.word("scheduler") == "none" && std::exchange(all.learning_rate_end, 0) != 0) {
    reading.notes.emplace_back("learning_rate_end has no effect: scheduler is none.");
  }
  const std::string name = reading.word("optimizer");
  if (name.ends_with("_4bit") || (name.ends_with("_8bit") && all.optimizer == "lion"))
    reading.notes.push_back(fmt::format("{} runs as {}, in more memory.", name, all.optimizer));
}

/// Keeps `use_peft` only if it is true and `lora_rank` is not given.
void combine_lora_keys(Reading& reading) {
  Settings& all = reading.settings;
  if (all.use_peft == false && all.lora_rank > 0) settle(reading, "lora_rank", "use_peft");
  if (all.use_peft == true && all.lora_rank == 0) {
    if (reading.is_flag("use_peft") == reading.is_flag("lora_rank")) {
      reject("{} is 0, and {} is true. Give one of the two.", reading.where("lora_rank"),
             reading.where("use_peft"));
    }
    reading.forget(reading.is_flag("use_peft") ? "lora_rank" : "use_peft");
  }
  if (all.use_peft == false) all.lora_rank = 0;
  if (all.lora_rank) all.use_peft.reset();
}

void check_export_format(Reading& reading) {
  const Settings& all = reading.settings;
  if (!is_gguf_name(all.output_dir)) {
    if (reading.is_flag("quantization"))
      reject("quantization is for GGUF, and {} is a folder.\nName a file such as model.gguf.",
             all.output_dir);
    return;
  }
  for (const char* key : {"save_dtype", "dtype", "max_shard_size"}) {
    if (reading.is_flag(key))
      reject(
          "{} is for a folder of safetensors, and a GGUF is one file in the format of "
          "--quantization.\nLeave it out.",
          reading.where(key));
  }
  if (reading.is_flag("merge") && !all.merge)
    reject("a GGUF always has the adapter merged in. Leave out {}.", reading.where("merge"));
}

void combine_computing_keys(Reading& reading, Command command) {
  Settings& all = reading.settings;
  if (!all.custom_rule.empty() && !all.partition_rules.empty()) {
    reject("{} and {} both give rules. Put them all under one of the two.",
           reading.where("custom_rule"), reading.where("partition_rules"));
  }
  if (all.dtype == "auto") reading.forget("dtype");
  // In TRL's files, dtype is the type that the weights are loaded in.
  if (all.bf16 == true && all.dtype == "float32" && !reading.is_flag("dtype")) {
    reading.notes.emplace_back(
        "dtype is float32, and bf16 is true: the compute precision is bfloat16, and the weights "
        "are stored in param_dtype.");
    reading.forget("dtype");
  }
  if (const auto bf16 = std::exchange(all.bf16, {})) {
    fold(reading, "bf16", all.dtype, dtype_choice(*bf16));
  }
  if (const std::string type = std::exchange(all.torch_dtype, {});
      !type.empty() && find_setting("torch_dtype")->used_by(command)) {
    if (all.dtype == "auto" && type == "float16") {
      reject("{} is float16, which weft does not compute in.\nPass --dtype bfloat16 or float32.",
             reading.where("torch_dtype"));
    }
    if (all.dtype == "auto") all.dtype = DtypeChoice::parse(type).value();
    if (type != "auto" && (type != all.dtype.name() || type != all.param_dtype.name())) {
      reading.notes.push_back(fmt::format(
          "torch_dtype is {}; here the compute precision is {} (dtype), and the weights are {} "
          "(param_dtype).",
          type, all.dtype, all.param_dtype));
    }
  }
  if (command == Command::export_model && all.save_dtype == "auto")
    all.save_dtype = decltype(all.save_dtype)::parse(all.dtype.name()).value();
  if (command == Command::export_model) check_export_format(reading);
  if (all.attn_mechanism == "auto") reading.forget("attn_mechanism");
  // Ring attention is blockwise too, so it already counts as flash.
  if (std::exchange(all.use_flash_attention, {}) == true && all.attn_mechanism != "ring") {
    fold(reading, "use_flash_attention", all.attn_mechanism, {"flash"});
  }
}

void combine_saving_keys(Reading& reading) {
  Settings& all = reading.settings;
  if (const auto weights_alone = std::exchange(all.save_only_model, {})) {
    fold(reading, "save_only_model", all.save_optimizer_state, !*weights_alone);
  }
  if (const std::string word = lower_case(all.resume);
      word.empty() || is_among(word, "true none")) {
    all.resume = "auto";
  } else if (word == "false") {
    all.resume = "never";
  }
  const auto is_off = [&] { return all.save_strategy == "no" || all.save_strategy == "best"; };
  if (all.save_steps && is_off()) settle(reading, "save_steps", "save_strategy");
  if (all.save_interval && is_off()) settle(reading, "save_interval", "save_strategy");
}

/// Leaves `do_eval` true if any setting asks for evaluation, false if evaluation is turned off, and
/// unset if it depends on the data. Keeps `eval_steps` only if it has an effect.
void combine_evaluation_keys(Reading& reading) {
  Settings& all = reading.settings;
  const auto has_intervals = [&] {
    return all.eval_strategy == "steps" || all.eval_strategy == "epoch";
  };
  if (all.do_eval == false && has_intervals()) {
    // In transformers a strategy turns do_eval on.
    reading.is_flag("do_eval") ? settle(reading, "eval_strategy", "do_eval")
                               : reading.forget("do_eval");
  }
  if (all.do_eval == true && all.eval_strategy == "no" &&
      reading.wins("eval_strategy", "do_eval")) {
    reading.forget("do_eval");
  }
  if (all.eval_steps && (all.eval_strategy == "epoch" || all.eval_strategy == "no")) {
    settle(reading, "eval_steps", "eval_strategy");
  }
  const auto asks = [&](const std::string& key) {
    return find_setting(key)->get(all) != find_setting(key)->get(Settings{});
  };
  for (const std::string key :
       {"eval_steps", "eval_on_start", "load_best_model_at_end", "early_stopping_patience"}) {
    if (asks(key) && all.do_eval == false) settle(reading, key, "do_eval");
    if (asks(key) && !all.do_eval && all.eval_strategy == "no" && key != "eval_on_start") {
      settle(reading, key, "eval_strategy");
    }
  }
  if (all.eval_strategy == "steps" && !all.eval_steps) {
    all.eval_steps = all.logging_steps.value_or(usual_eval_steps);
  }
  if (has_intervals() || all.eval_steps || all.eval_on_start || all.load_best_model_at_end) {
    all.do_eval = true;
  } else if (!all.do_eval && all.eval_strategy == "no") {
    all.do_eval = false;
  }
  if ((all.load_best_model_at_end || all.save_strategy == "best") && !has_intervals() &&
      !all.eval_steps) {
    reject(
        "{} has only the last evaluation to choose from.\nAdd --eval_steps, or --eval_strategy "
        "epoch.",
        reading.where(all.load_best_model_at_end ? "load_best_model_at_end" : "save_strategy"));
  }
  if (all.early_stopping_patience && !has_intervals() && !all.eval_steps) {
    reject("{} needs evaluations during the run.\nAdd --eval_steps, or --eval_strategy epoch.",
           reading.where("early_stopping_patience"));
  }
  if (all.early_stopping_threshold > 0 && !all.early_stopping_patience)
    reading.notes.emplace_back(
        "early_stopping_threshold has no effect without early_stopping_patience.");
  if (all.do_eval == false && (!all.eval_dataset.empty() || !all.dataset_test_split.empty())) {
    reading.notes.push_back(
        fmt::format("{} has no effect: evaluation is turned off. --do_eval turns it on.",
                    all.eval_dataset.empty() ? "dataset_test_split" : "eval_dataset"));
  }
}

/// `weft plan` picks the best mesh only if the user gave none.
void resolve_planned_mesh(Reading& reading, Command command) {
  Settings& all = reading.settings;
  if (command == Command::plan && all.devices && reading.has("mesh"))
    all.mesh = sizes_of(resolve_mesh(all.mesh, static_cast<int>(*all.devices)));
}

/// In a training file this is the split that was trained on, but as a flag it is meant for `eval`.
void take_split_to_evaluate(Reading& reading, Command command) {
  Settings& all = reading.settings;
  if ((command == Command::eval || command == Command::generate) &&
      reading.is_flag("dataset_train_split") && all.dataset_test_split.empty() &&
      all.eval_dataset.empty() && all.eval_split == 0) {
    all.dataset_test_split = all.dataset_train_split;
  }
}

}  // namespace

Names combine_related_keys(Reading& reading, Command command) {
  Names problems;
  const auto run = [&]<typename Step>(const Step& step) {
    try {
      if constexpr (std::is_invocable_v<Step, Reading&>) {
        step(reading);
      } else {
        step(reading, command);
      }
    } catch (const InputError& error) {
      if (std::ranges::count(problems, error.what()) == 0) problems.emplace_back(error.what());
    }
  };
  run(combine_model_keys);
  run(forget_training_keys);
  run(combine_device_keys);
  run(combine_data_keys);
  run(combine_length_keys);
  run(combine_streaming_keys);
  run(combine_optimizer_keys);
  run(combine_computing_keys);
  run(combine_saving_keys);
  run(combine_sharing_keys);
  run(resolve_planned_mesh);
  run(take_split_to_evaluate);
  if (command == Command::train || command == Command::plan) {
    run(combine_lora_keys);
    run(combine_evaluation_keys);
  }
  run(combine_method_keys);
  run(combine_generation_keys);
  return problems;
}

}  // namespace weft
