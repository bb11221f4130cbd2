#include "weft/job/computing.h"

#include <fmt/ranges.h>

#include "weft/base/format.h"
#include "weft/base/log.h"
#include "weft/job/model_input.h"
#include "weft/kernels/cuda/cudnn_attention.h"
#include "weft/kernels/xla/hosts.h"
#include "weft/model/layers/moe.h"
#include "weft/model/layers/self_attention.h"
#include "weft/report/progress.h"
#include "weft/settings/setting_info.h"

namespace weft {
namespace {

bool has_experts(const Architecture& model) { return !model.sublayers<Moe>().empty(); }

/// Whether attention uses ALiBi or a soft cap, which the cuDNN and Pallas kernels do not support.
bool alters_scores(const Architecture& model) {
  return !model.alibi_slopes.empty() ||
         std::ranges::any_of(attention_layers(model),
                             [](const auto& layer) { return layer.soft_cap.has_value(); });
}

/// The coefficient of the load-balancing loss, or 0 if it is off. Most configs have a coefficient,
/// so a coefficient alone turns the loss on only if the user gave it.
double load_balancing_weight(const Settings& settings, const Architecture& model) {
  const Json& fields = settings.model_config.values;
  const double weight = settings.router_aux_loss_coef.value_or(model.router_aux_loss_coef);
  if (settings.output_router_logits == false && settings.router_aux_loss_coef > 0) {
    reject("router_aux_loss_coef is {}, and output_router_logits is false. Give one of the two.",
           weight);
  }
  const bool has_weight =
      settings.router_aux_loss_coef ||
      (fields.contains("router_aux_loss_coef") && !fields.contains("output_router_logits"));
  return settings.output_router_logits.value_or(model.output_router_logits || has_weight) ? weight
                                                                                          : 0;
}

std::string describe_attention(const Settings& settings, const Architecture& model, int sp) {
  Names parts{settings.attn_mechanism == "vanilla" ? "vanilla attention" : "flash attention"};
  const bool is_pallas = uses_tpus(settings) && tries_pallas(settings, model, sp);
  if (uses_tpus(settings)) {
    parts.back() = is_pallas ? "Pallas' flash attention" : "blockwise attention";
  }
  if (tries_cudnn(settings, model)) {
    parts.back() += fmt::format(", or cuDNN's for rows of equal length divisible by {}",
                                cudnn_length_multiple * sp);
  }
  if (sp > 1) parts.back() += fmt::format(", in a ring of {} along sp", sp);
  if (sp == 1 && settings.attn_mechanism == "ring") parts.back() += ", as a ring needs sp above 1";
  std::vector<AttentionConfig> sliding = attention_layers(model);
  std::erase_if(sliding, [](const AttentionConfig& layer) { return !layer.window; });
  if (!sliding.empty()) {
    parts.push_back(fmt::format("a window of {} in {} of {}",
                                format_count(sliding.front().window.value_or(0)), sliding.size(),
                                counted(model.layers(), "layer")));
    if (is_pallas) parts.back() += ", which use blockwise attention if an example is longer";
  }
  if (!model.rotaries.empty() && model.rotaries.front().scaling != "default") {
    const Rotary& rotary = model.rotaries.front();
    parts.push_back(fmt::format("RoPE scaling {} × {:g}", rotary.scaling, rotary.factor));
  }
  if (!model.alibi_slopes.empty()) parts.emplace_back("ALiBi");
  return fmt::format("{}", fmt::join(parts, "; "));
}

std::string describe_loss(const PassOptions& options, const Architecture& model) {
  Names parts;
  const auto add = [&](const char* name, double weight) {
    if (weight > 0) parts.push_back(fmt::format("{} {:g}", name, weight));
  };
  add("label smoothing", options.terms.label_smoothing);
  add("z-loss", options.terms.z_loss);
  add("load-balancing loss", options.load_balancing_weight);
  if (has_experts(model) && options.load_balancing_weight == 0) {
    parts.emplace_back("no load-balancing loss, unless --output_router_logits");
  }
  return fmt::format("{}", fmt::join(parts, "; "));
}

}  // namespace

PassOptions pass_options(const Settings& settings, const Architecture& model) {
  return {.terms = {settings.label_smoothing_factor, settings.z_loss},
          .load_balancing_weight = has_experts(model) ? load_balancing_weight(settings, model) : 0};
}

Computation computation_of(const Settings& settings) {
  return {.type = compute_type(settings),
          .vanilla_attention = settings.attn_mechanism == "vanilla"};
}

bool tries_cudnn(const Settings& settings, const Architecture& model) {
  if (own_gpu() == nullptr ||
      (settings.attn_mechanism == "flash" || settings.attn_mechanism == "vanilla"))
    return false;
  return !alters_scores(model) &&
         std::ranges::any_of(distinct_head_sizes(model), [&](const HeadSizes& sizes) {
           return has_cudnn_attention(*own_gpu(), compute_type(settings), sizes);
         });
}

bool tries_pallas(const Settings& settings, const Architecture& model, int sp) {
  if (sp > 1 || alters_scores(model)) return false;
  if (settings.attn_mechanism == "flash" || settings.attn_mechanism == "vanilla")
    return settings.attn_mechanism == "flash";
  return xla::devices().is_real && compute_type(settings) == at::kBFloat16;
}

void summarize_computing(const Settings& settings, const Architecture& model,
                         const MeshShape& mesh) {
  const PassOptions options = pass_options(settings, model);
  summarize("compute", describe_attention(settings, model, mesh.size(Axis::sp)));
  if (const std::string loss = describe_loss(options, model); !loss.empty()) summarize("", loss);
  if (!has_experts(model) &&
      (settings.output_router_logits == true || settings.router_aux_loss_coef > 0)) {
    log::warn("{} has no experts, so there is no load-balancing loss to add.", settings.model);
  }
}

}  // namespace weft
