#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "weft/base/json.h"
#include "weft/launch/placement.h"
#include "weft/mesh/axes.h"
#include "weft/settings/choice.h"
#include "weft/settings/recompute.h"
#include "weft/settings/source_options.h"

namespace weft {

using Names = std::vector<std::string>;
using Numbers = std::vector<double>;
using Mapping = std::map<std::string, std::string>;

struct Duration {
  double seconds;
};

struct ByteSize {
  int64_t bytes;
};

/// dp, fsdp, tp, sp and ep; one of them may be -1.
using MeshSizes = std::array<int64_t, 5>;
inline constexpr MeshSizes all_along_fsdp{1, -1, 1, 1, 1};

/// A rule as the user wrote it: its pattern and axes are not validated yet.
struct PartitionRule {
  std::string pattern;
  std::vector<Names> spec;  ///< the mesh axes that shard each dimension

  /// `[pattern, spec]`, with null for a dimension that is not sharded.
  Json to_json() const;
  /// The same as YAML, with the pattern as it was typed.
  std::string to_string() const;
};
using PartitionRules = std::vector<PartitionRule>;

/// Fields of config.json. A key with dots names a nested field.
struct ConfigFields {
  Json values = Json::object();
};

enum class Command { train, eval, data, generate, doctor, export_model, plan, push, chat, serve };
inline constexpr std::array all_commands{
    Command::train, Command::eval,  Command::data,         Command::plan, Command::generate,
    Command::chat,  Command::serve, Command::export_model, Command::push, Command::doctor};

constexpr bool only_generates(Command command) {
  return command == Command::generate || command == Command::chat || command == Command::serve;
}

// One struct for each group of declaration.inc, with a field for each setting.
// NOLINTBEGIN(bugprone-macro-parentheses)
#define WEFT_GROUP(name) struct name {
#define WEFT_SETTING(type, key, fallback, ...) type key = fallback;
#define WEFT_END_GROUP \
  }                    \
  ;
// NOLINTEND(bugprone-macro-parentheses)
#include "weft/settings/declaration.inc"
#undef WEFT_GROUP
#undef WEFT_SETTING
#undef WEFT_END_GROUP

/// All settings. A function that needs only one group takes that group.
struct Settings : ModelSettings,
                  DataSettings,
                  BatchSettings,
                  OptimizerSettings,
                  LoraSettings,
                  LossSettings,
                  GrpoSettings,
                  DistillationSettings,
                  ComputeSettings,
                  MeshSettings,
                  ProcessSettings,
                  OutputSettings,
                  EvalSettings,
                  CheckpointSettings,
                  DashboardSettings,
                  PushSettings,
                  GenerationSettings,
                  ServerSettings,
                  RewardSettings {
  /// `objective`, which stays auto only for SFT and DPO once the data is read.
  decltype(objective) method(bool has_pairs) const {
    using Name = decltype(objective);
    if (objective != "auto") return objective;
    return has_pairs ? Name("dpo") : Name("sft");
  }

  /// Whether `objective` names a method that trains on preference pairs.
  bool wants_pairs() const {
    return objective == "dpo" || objective == "simpo" || objective == "orpo" ||
           objective == "reward";
  }

  bool wants_classifier() const { return objective == "reward" || objective == "classify"; }

  bool trains_on_samples() const {
    return objective == "grpo" || (objective == "distill" && lmbda != 0);
  }

  /// Whether the reference model is needed at every step, and not only before the first.
  bool keeps_reference() const { return objective == "kto" || (objective == "grpo" && beta > 0); }

  /// How many samples each of the data's rows gives a training step.
  int64_t group_size() const { return objective == "grpo" ? num_generations.value_or(8) : 1; }

  int64_t rows_per_step() const {
    return total_batch_size * gradient_accumulation_steps / group_size();
  }

  /// Whether the command answers `prompt` or a chat, and not a data set.
  bool answers_one_user(Command command) const {
    return command == Command::chat || (command == Command::generate && !prompt.empty());
  }

  /// `save_total_limit`, or its default.
  int64_t checkpoints_to_keep() const { return save_total_limit.value_or(2); }
};

inline int64_t samples_per_prompt(const GenerationSettings& settings) {
  return settings.num_generations.value_or(1);
}

inline int64_t new_token_limit(const GenerationSettings& settings) {
  return settings.max_new_tokens.value_or(256);
}

/// With `num_generations_eval` applied.
inline GenerationSettings for_evaluation(GenerationSettings settings) {
  if (settings.num_generations_eval) settings.num_generations = settings.num_generations_eval;
  return settings;
}

/// Holds `api_key`, so that the key is in no settings that are printed or sent.
inline constexpr const char* api_key_variable = "WEFT_API_KEY";

using DtypeChoice = decltype(Settings::dtype);

constexpr DtypeChoice dtype_choice(bool is_bfloat16) {
  return is_bfloat16 ? DtypeChoice("bfloat16") : DtypeChoice("float32");
}

/// Parses `[FILE.yaml] [--key value]…`; flags override the file. Settings that stand for another
/// setting are converted to it. `per_device_train_batch_size` is also kept, for a resume on another
/// mesh.
Settings read_settings(Command command, std::span<const std::string> arguments);

/// Recovers the launch settings from arguments that `read_settings` rejected, so that the error can
/// reach the job's other processes.
LaunchSettings salvage_launch_settings(std::span<const std::string> arguments);

/// The mesh of a job that is not being launched. A -1 is resolved from `nproc` and `num_processes`,
/// and is at least 1.
MeshShape intended_mesh(const Settings& settings);

/// The number of visible GPUs, or 0 for a job on the CPU. Throws an InputError if `device` is cuda
/// and there is no GPU.
int usable_gpus(const ComputeSettings& settings);

/// Whether the job computes through XLA. An InputError if `device` is tpu and there is none.
bool uses_tpus(const ComputeSettings& settings);

/// The mesh for a job of `ranks` ranks. On TPUs, the mesh of the TPU devices.
MeshShape mesh_of(const Settings& settings, int ranks);

/// A command that never runs on several ranks gets a single rank, whatever the environment says.
Placement placement_of(const Settings& settings, Command command);

/// Every setting that has a value and that the command uses.
Json to_json(const Settings& settings, Command command);
/// Ignores keys that are not settings.
Settings settings_from_json(const Json& values);

/// A file that `read_settings` reads back to the same settings.
std::string to_yaml(const Settings& settings, Command command);

/// The same for `weft train`, without the settings that have their default.
std::string to_short_yaml(Settings settings);

/// Eight hex digits: a hash of the settings that affect the result.
std::string result_hash(const Settings& settings);

std::string settings_help(Command command);

/// The table in docs/settings.md.
std::string settings_markdown();

/// The module python/weft/_settings.py.
std::string settings_python();

/// Whether a `chat_template` value is Jinja text rather than a file name.
bool is_template_text(std::string_view value);

bool is_gguf_name(std::string_view path);

std::string_view name_of(Command command);

/// Whether the command can run on several ranks.
bool is_launched(Command command);

}  // namespace weft
