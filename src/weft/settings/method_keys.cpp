#include "weft/settings/method_keys.h"

#include "weft/base/error.h"
#include "weft/base/format.h"

namespace weft {
namespace {

constexpr int64_t new_tokens_in_training = 512;

struct MethodKeys {
  std::string_view keys;
  std::string_view methods;
};

constexpr auto keys_of_methods = std::to_array<MethodKeys>({
    {"simpo_gamma", "simpo"},
    {"loss_weights label_smoothing", "dpo"},
    {"desirable_weight undesirable_weight", "kto"},
    {"center_rewards_coefficient", "reward"},
    {"epsilon epsilon_high scale_rewards importance_sampling_level num_iterations "
     "mask_truncated_completions use_bias_correction_kl",
     "grpo"},
    {"log_completions", "grpo distill"},
    {"teacher_model teacher_model_revision lmbda", "distill"},
    {"label_smoothing_factor z_loss neftune_noise_alpha", "sft"},
    {"packing", "sft distill"},
    {"beta", "dpo sft simpo orpo kto grpo distill"},
    {"ref_model", "dpo kto grpo"},
    {"router_aux_loss_coef", "sft dpo simpo orpo kto grpo distill"},
});

}  // namespace

void combine_method_keys(Reading& reading, Command command) {
  Settings& all = reading.settings;
  if (all.objective == "auto" && !all.teacher_model.empty()) all.objective = "distill";
  if (!find_setting("teacher_model")->used_by(command)) return;
  if (all.objective == "distill" && all.teacher_model.empty())
    reject("{} is distill, which needs a teacher. Pass --teacher_model.",
           reading.where("objective"));
  if (all.objective == "grpo" && all.reward_funcs.empty())
    reject("{} is grpo, which needs rewards. Pass --reward_funcs.", reading.where("objective"));
  const bool is_of_grpo = is_among(format_as(all.loss_type), "dapo grpo dr_grpo bnpo cispo");
  if (is_of_grpo && command == Command::eval) reading.forget("loss_type");
  if (is_of_grpo && all.objective == "auto" && !all.reward_funcs.empty()) all.objective = "grpo";
  const size_t losses = all.loss_type.items.size();
  if (!all.loss_weights.empty() && all.loss_weights.size() != losses) {
    reject("{} has {}, and loss_type names {}. Give one weight for each.",
           reading.where("loss_weights"), counted(std::ssize(all.loss_weights), "number"), losses);
  }
}

void refuse_keys_of_other_methods(const Settings& settings, std::string_view method,
                                  Command command) {
  const Settings defaults;
  for (const SettingInfo& info : all_settings()) {
    if (!info.used_by(command) || info.get(settings) == info.get(defaults)) continue;
    for (const auto& [keys, methods] : keys_of_methods) {
      if (!is_among(info.key, keys) || is_among(method, methods)) continue;
      reject("{} is set, and the objective is {}.\nLeave it out, or pass --objective {}.", info.key,
             method, methods.substr(0, methods.find(' ')));
    }
  }
}

void settle_sampling(Settings& settings) {
  if (!settings.temperature) settings.temperature = 1;
  if (settings.temperature == 0) {
    reject(
        "temperature is 0, and {} learns from probabilities at that temperature.\nSet it above 0.",
        settings.objective);
  }
  if (!settings.max_new_tokens) settings.max_new_tokens = new_tokens_in_training;
  if (settings.objective != "grpo") return;
  const int64_t group = settings.group_size();
  settings.num_generations = group;
  if (group < 2)
    reject("num_generations is 1, and GRPO compares a prompt's samples.\nSet it to 2 or more.");
  const int64_t batch = settings.total_batch_size * settings.gradient_accumulation_steps;
  if (batch % group == 0) return;
  reject(
      "a step has {}, which is not a multiple of num_generations, {}.\nAs in TRL, the batch size "
      "counts completions: for 8 prompts a step, pass --total_batch_size {}.",
      counted(batch, "completion"), group, 8 * group);
}

}  // namespace weft
