#include "weft/job/run_state.h"

#include <cmath>

#include "weft/base/error.h"
#include "weft/base/format.h"
#include "weft/base/redaction.h"
#include "weft/checkpoint/retention.h"
#include "weft/job/job.h"
#include "weft/job/streaming.h"
#include "weft/settings/schedule_plan.h"
#include "weft/settings/setting_info.h"

namespace weft {

// Checkpoints store these members under their names, so renaming one changes the format.
// NOLINTBEGIN
NLOHMANN_JSON_SERIALIZE_ENUM(Decay, {{Decay::linear, "linear"},
                                     {Decay::cosine, "cosine"},
                                     {Decay::constant, "constant"},
                                     {Decay::one_minus_sqrt, "1-sqrt"}})
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(Position, epoch, row, iteration)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Progress, step, optimizer_steps, position)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(DataIdentity, examples, tokens, checksum)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ModelIdentity, commit, checksum, types)
// NOLINTEND

namespace {

/// Calls `visit` with each member, and the key that checkpoints store it under.
void for_each_schedule_key(auto& schedule, auto visit) {
  visit("decay", schedule.decay);
  visit("peak", schedule.peak);
  visit("end", schedule.end);
  visit("warmup_updates", schedule.warmup_steps);
  visit("updates", schedule.total_steps);
  visit("cycles", schedule.cycles);
  visit("has_plateau", schedule.has_plateau);
  visit("decay_start", schedule.decay_start);
  visit("decay_updates", schedule.decay_steps);
  visit("warmup", schedule.warmup);
}

Json result_settings(const Settings& settings) {
  Json values = Json::object();
  for (const SettingInfo& info : all_settings()) {
    if (!info.affects_result_of(settings) &&
        !is_among(info.key, "per_device_train_batch_size truncation"))
      continue;
    if (const Json value = info.get(settings); !value.is_null()) values[info.key] = value;
  }
  return values;
}

}  // namespace

DataIdentity DataIdentity::of(const Examples& examples) {
  return {examples.rows(), examples.tokens(), examples.digest()};
}

std::string DataIdentity::describe() const {
  return fmt::format("{} with {} (checksum {:.8})", counted(examples, "row"),
                     counted(tokens, "token"), checksum);
}

void BestCheckpoint::set_eval_data(const Examples& examples, const std::string& prompts,
                                   const Settings& settings, int64_t step) {
  const bool by_reward = settings.metric_for_best_model == "reward";
  if (examples.size() == 0 && !by_reward) return;
  std::string now = by_reward ? prompts : examples.digest();
  const Names of_reward{"reward_funcs",
                        "reward_weights",
                        "max_new_tokens",
                        "num_generations",
                        "temperature",
                        "top_k",
                        "top_p",
                        "min_p",
                        "repetition_penalty",
                        "stop",
                        "num_generations_eval",
                        "tools",
                        "max_tool_calling_iterations"};
  const Names of_loss{"label_smoothing_factor",
                      "z_loss",
                      "output_router_logits",
                      "router_aux_loss_coef",
                      "beta",
                      "simpo_gamma",
                      "loss_type",
                      "ref_model",
                      "loss_weights",
                      "label_smoothing",
                      "desirable_weight",
                      "undesirable_weight",
                      "center_rewards_coefficient",
                      "teacher_model"};
  for (const std::string& key : by_reward ? of_reward : of_loss) {
    const auto& get = find_setting(key)->get;
    if (get(settings) != get({})) now += fmt::format(" {}={}", key, get(settings).dump());
  }
  if (const auto method = settings.method(examples.has_pairs());
      method != Settings().method(examples.has_pairs())) {
    now += fmt::format(" objective={}", method);
  }
  const std::string before = std::exchange(checksum, now);
  // A checkpoint from the Hub stores `ref_model` without its folder.
  if (!before.empty() && before != now && before != without_folders(now)) restarts.push_back(step);
}

Json RunState::to_json() const {
  Json stored_schedule;
  for_each_schedule_key(schedule,
                        [&](const char* key, auto value) { stored_schedule[key] = value; });
  Json state{{"progress", progress},
             {"rows_per_update", rows_per_step},
             {"schedule", stored_schedule},
             {"settings", settings},
             {"data", data},
             {"origin", origin},
             {"model", model}};
  state["contest"] = {{"checksum", best_checkpoint.checksum},
                      {"restarts", best_checkpoint.restarts},
                      {"winner", best_checkpoint.best_step}};
  if (!reference_checksum.empty()) state["reference_checksum"] = reference_checksum;
  if (has_pairs) state["has_pairs"] = *has_pairs;
  if (!working_folder.empty()) state["working_folder"] = working_folder;
  if (cuts_by_default) state["cuts_by_default"] = true;
  if (!finished_steps.empty()) state["finished_steps"] = finished_steps;
  if (non_finite_at_start) state["non_finite_at_start"] = *non_finite_at_start;
  if (stopped_early > 0) state["stopped_early"] = stopped_early;
  if (only_as_best) state[only_as_best_field] = true;
  return state;
}

RunState RunState::from_json(const Json& state) {
  RunState result{.progress = state.at("progress"),
                  .rows_per_step = state.at("rows_per_update"),
                  .settings = state.at("settings"),
                  .data = state.at("data"),
                  .model = state.at("model"),
                  .origin = state.at("origin")};
  for_each_schedule_key(result.schedule, [&](const char* key, auto& value) {
    value = state.at("schedule").value(key, value);
  });
  if (state.contains("contest")) {  // Old checkpoints lack it.
    const Json& best = state["contest"];
    result.best_checkpoint = {best.at("checksum"), best.at("restarts"), best.at("winner")};
  }
  if (state.contains("has_pairs")) result.has_pairs = state["has_pairs"];
  result.reference_checksum = state.value("reference_checksum", "");
  result.working_folder = state.value("working_folder", "");
  result.cuts_by_default = state.value("cuts_by_default", !result.settings.contains("truncation"));
  result.stopped_early = state.value("stopped_early", int64_t{0});
  result.finished_steps = state.value("finished_steps", Indices{});
  if (state.contains("non_finite_at_start"))
    result.non_finite_at_start = state["non_finite_at_start"].get<Names>();
  return result;
}

RowOrder row_order(const Job& job, const RunState& state) {
  const Settings& settings = job.settings;
  return {job.train.rows(), state.rows_per_step,
          settings.shuffle ? std::optional<uint64_t>(settings.seed) : std::nullopt,
          settings.num_iterations};
}

RunState plan_run(const Settings& settings, const Examples& examples, const Progress& progress) {
  const int64_t rows = settings.rows_per_step();
  const RowOrder order(examples.rows(), rows, std::nullopt, settings.num_iterations);
  const int64_t in_epochs =
      std::llround(std::ceil(settings.num_train_epochs * order.steps_per_epoch()));
  if (settings.max_steps.value_or(in_epochs) == 0 ||
      (settings.max_training_steps && in_epochs == 0)) {
    reject("{} is 0, so the run would have no steps.\nGive a positive number.",
           settings.max_steps == 0 ? "max_steps" : "num_train_epochs");
  }
  RunState state{.progress = progress,
                 .rows_per_step = rows,
                 .settings = result_settings(settings),
                 .data = identify_training_data(settings, examples),
                 .has_pairs = examples.has_pairs()};
  if (std::error_code unknown; !settings.output_dir.empty()) {
    namespace fs = std::filesystem;
    state.working_folder = fs::relative(fs::current_path(unknown),
                                        fs::absolute(settings.output_dir, unknown), unknown);
  }
  Position& position = state.progress.position;
  if (position.row >= examples.rows()) position = {position.epoch + 1, 0};
  const int64_t left = in_epochs - order.steps_before(position);
  int64_t total_steps = settings.max_steps.value_or(progress.step + left);
  if (settings.max_training_steps) total_steps = std::min(total_steps, progress.step + left);
  state.schedule = plan_schedule(settings, total_steps);
  return state;
}

}  // namespace weft
