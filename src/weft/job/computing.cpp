#include "weft/job/computing.h"

#include <fmt/ranges.h>

#include "weft/backend/backend.h"
#include "weft/base/format.h"
#include "weft/base/log.h"
#include "weft/model/layers/moe.h"
#include "weft/model/layers/self_attention.h"
#include "weft/report/progress.h"
#include "weft/settings/setting_info.h"

namespace weft {
namespace {

bool has_load_balancing_loss(const Architecture& model) {
  const std::vector<const Moe*> layers = model.sublayers<Moe>();
  return !layers.empty() && layers.front()->router().has_load_balancing_loss;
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

std::string describe_attention(const ComputeSettings& settings, const Architecture& model, int sp,
                               const Backend& backend) {
  Names parts{backend.describe_attention(settings, model, sp)};
  if (sp > 1) parts.back() += fmt::format(", in a ring of {} along sp", sp);
  if (sp == 1 && settings.attn_mechanism == "ring") parts.back() += ", as a ring needs sp above 1";
  std::vector<AttentionConfig> sliding = attention_layers(model);
  std::erase_if(sliding, [](const AttentionConfig& layer) { return !layer.window; });
  if (!sliding.empty()) {
    parts.push_back(fmt::format("a window of {} in {} of {}",
                                format_count(sliding.front().window.value_or(0)), sliding.size(),
                                counted(model.layers(), "layer")));
  }
  if (!model.rotaries.empty() && model.rotaries.front().scaling != "default" &&
      model.rotaries.front().factor != 1) {
    const Rotary& rotary = model.rotaries.front();
    parts.push_back(fmt::format("RoPE scaling {} × {:g}", rotary.scaling, rotary.factor));
  }
  const auto recurrent =
      std::ranges::count_if(model.sublayers<Sublayer>(), &Sublayer::is_recurrent);
  if (recurrent > 0)
    parts.push_back(fmt::format("a recurrence or convolution in {} of {}", recurrent,
                                counted(model.layers(), "layer")));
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
  if (has_load_balancing_loss(model) && options.load_balancing_weight == 0) {
    parts.emplace_back("no load-balancing loss, unless --output_router_logits");
  }
  return fmt::format("{}", fmt::join(parts, "; "));
}

}  // namespace

PassOptions pass_options(const Settings& settings, const Architecture& model) {
  return {.terms = {settings.label_smoothing_factor, settings.z_loss},
          .load_balancing_weight =
              has_load_balancing_loss(model) ? load_balancing_weight(settings, model) : 0};
}

Computation computation_of(const ComputeSettings& settings) {
  return {.type = compute_type(settings),
          .vanilla_attention = settings.attn_mechanism == "vanilla",
          .reduce_type = settings.reduce_dtype == "bfloat16" ? at::kBFloat16 : at::kFloat};
}

void summarize_computing(const Settings& settings, const Architecture& model, const MeshShape& mesh,
                         const Backend& backend) {
  const PassOptions options = pass_options(settings, model);
  summarize("compute", describe_attention(settings, model, mesh.size(Axis::sp), backend));
  if (const std::string loss = describe_loss(options, model); !loss.empty()) summarize("", loss);
  if (!has_load_balancing_loss(model) &&
      (settings.output_router_logits == true || settings.router_aux_loss_coef > 0)) {
    log::warn(
        "{} has {}, so there is no load-balancing loss to add.", settings.model,
        model.sublayers<Moe>().empty() ? "no experts" : "a router that was trained without one");
  }
}

}  // namespace weft
