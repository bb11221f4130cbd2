#include <fmt/ranges.h>

#include "weft/base/error.h"
#include "weft/base/format.h"
#include "weft/base/log.h"
#include "weft/mesh/axes.h"
#include "weft/settings/entries.h"

namespace weft {
namespace {

class Reader {
 public:
  /// A later layer wins over an earlier one, also where they name a setting in different ways.
  void apply(const std::vector<Entry>& layer, bool may_repeat) {
    for (const Entry& entry : layer) {
      for (const SettingInfo& other : all_settings()) {
        if (other.key == entry.info->stands_for || other.stands_for == entry.info->key ||
            other.belongs_to == entry.info->key) {
          other.assign(settings_, nullptr);
          given_.erase(other.key);
        }
      }
    }
    std::map<std::string, std::string> in_layer;
    for (const Entry& entry : layer) {
      const Json before = entry.info->get(settings_);
      try {
        entry.info->assign(settings_, entry.value);
      } catch (const InputError& expected) {
        reject("{} is {}; expected {}.", entry.where, describe(entry.value), expected.what());
      }
      const auto [first, is_new] = in_layer.emplace(entry.info->key, entry.where);
      const bool overrides = may_repeat && !entry.info->is_list && first->second == entry.where;
      if (!is_new && !overrides && before != entry.info->get(settings_)) {
        reject("{} contradicts {}. Give it once.", entry.where, first->second);
      }
      given_[entry.info->key] = entry.where;
    }
  }

  Settings finish(Command command) {
    Settings& all = settings_;
    if (const auto rows = all.per_device_train_batch_size) {
      if (command == Command::train && !all.prepare_only) {
        const MeshShape mesh = resolve_mesh(all.mesh, placement_of(all, command).ranks());
        fold("per_device_train_batch_size", all.total_batch_size, *rows * mesh.size(data_axes));
      }
    }
    if (!all.custom_rule.empty() && !all.partition_rules.empty()) {
      reject("{} and {} both give rules. Put them all under one of the two.", given_["custom_rule"],
             given_["partition_rules"]);
    }
    if (const auto name = std::exchange(all.dataset_text_field, {}); !name.empty()) {
      fold("dataset_text_field", all.columns, Mapping{{"text", name}});
    }
    if (all.warmup_steps == 0) given_.erase("warmup_steps");
    if (const auto ratio = std::exchange(all.warmup_ratio, {}); ratio > 0) {
      fold("warmup_ratio", all.warmup_steps, *ratio);
    }
    if (all.dtype == "auto") given_.erase("dtype");
    if (const auto bf16 = std::exchange(all.bf16, {})) {
      fold("bf16", all.dtype, std::string(*bf16 ? "bfloat16" : "float32"));
    }
    if (const auto weights_alone = std::exchange(all.save_only_model, {})) {
      fold("save_only_model", all.save_optimizer_state, !*weights_alone);
    }
    if (command == Command::export_model && all.save_dtype == "auto") all.save_dtype = all.dtype;
    if (const std::string word = lower_case(all.resume); word == "true" || word.empty()) {
      all.resume = "auto";
    } else if (word == "false") {
      all.resume = "never";
    }
    if (all.save_strategy == "no" && (all.save_steps || all.save_interval)) {
      reject("{} contradicts {}, which is no. Give one of the two.",
             given_[all.save_steps ? "save_steps" : "save_interval"], given_["save_strategy"]);
    }
    if (all.max_steps == -1) all.max_steps.reset();
    if (all.optimizer.starts_with("adamw")) all.optimizer = "adamw";
    return all;
  }

 private:
  template <typename Value>
  void fold(const std::string& key, Value& field, const Value& value) {
    const std::string& target = find_setting(key)->stands_for;
    if (given_.contains(target) && field != value) {
      reject("{} makes {} {}, but {} is {}. Give one of the two.", given_[key], target, value,
             given_[target], field);
    }
    field = value;
  }

  Settings settings_;
  std::map<std::string, std::string> given_;
};

/// A file serves several commands, but a flag was typed for this one.
void mention_unused(Command command, const std::vector<Entry>& flags, const Settings& settings) {
  Names unused;
  for (const Entry& flag : flags) {
    if (!flag.info->used_by(command)) unused.push_back(flag.where);
    if (flag.info->key == "num_train_epochs" && settings.max_steps) {
      log::warn("max_steps is {}, which wins over {}. --max_steps -1 turns it off.",
                *settings.max_steps, flag.where);
    }
  }
  if (!unused.empty())
    log::warn("weft {} does not use {}.", name_of(command), fmt::join(unused, ", "));
}

}  // namespace

Settings read_settings(Command command, std::span<const std::string> arguments) {
  const bool is_export = command == Command::export_model;
  const CommandLine line =
      parse_command_line(arguments, is_export ? Names{"model", "output_dir"} : Names{});
  Reader reader;
  if (line.file) reader.apply(parse_yaml_file(*line.file), false);
  reader.apply(line.flags, true);
  Settings settings = reader.finish(command);
  if (is_export && (settings.model.empty() || settings.output_dir.empty())) {
    reject("export needs a source and a folder, as in: weft export runs/chat/checkpoint-20 model");
  }
  if (settings.model.empty() && command != Command::doctor) {
    reject("no model is given. Pass --model with a Hub id or a folder; --help lists the settings.");
  }
  if (placement_of(settings, command).process == 0) mention_unused(command, line.flags, settings);
  return settings;
}

LaunchSettings salvage_launch_settings(std::span<const std::string> arguments) {
  Settings settings;
  const auto take = [&](std::span<const std::string> some) {
    try {
      const CommandLine line = parse_command_line(some);
      // A pipe has been read already, and opening it again would block.
      std::error_code ignored;
      const bool is_file = line.file && some.data() == arguments.data() &&
                           std::filesystem::is_regular_file(*line.file, ignored);
      for (const Entry& entry : is_file ? parse_yaml_file(*line.file) : line.flags) {
        if (entry.info->is_per_host) entry.info->assign(settings, entry.value);
      }
      return true;
    } catch (const InputError&) {
      return false;
    }
  };
  for (size_t index = 0; index < arguments.size(); ++index) {
    if (!take(arguments.subspan(index, 1)) && index + 1 < arguments.size())
      take(arguments.subspan(index, 2));
  }
  return {1, settings.coordinator_address, settings.num_processes, settings.process_id};
}

Placement placement_of(const Settings& settings, Command command) {
  if (!is_launched(command) || settings.prepare_only) return {};
  return find_placement(
      {settings.nproc, settings.coordinator_address, settings.num_processes, settings.process_id});
}

Settings settings_from_json(const Json& values) {
  Settings settings;
  for (const auto& [key, value] : values.items()) {
    const bool is_literal = value.is_number() || value.is_boolean();
    const SettingInfo* info = find_setting(key);
    if (info != nullptr) info->assign(settings, is_literal ? Json(value.dump()) : value);
  }
  return settings;
}

}  // namespace weft
