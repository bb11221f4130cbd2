#include "weft/model/families/mamba_fields.h"

#include "weft/model/families/transformer.h"

namespace weft::families {

std::pair<double, double> read_step_limits(const ConfigReader& config, const std::string& key) {
  if (!config.has(key)) return Mamba2Config().step_limits;
  const Json limits = config.list(
      key, [](const Json& limit) { return limit.is_number() || limit == json_infinity(); },
      "two numbers");
  if (limits.size() != 2 || !limits[0].is_number()) config.refuse(key, "a list of two numbers");
  const double most = limits[1].is_number() ? limits[1].get<double>() : INFINITY;
  return {limits[0], most > std::numeric_limits<float>::max() ? INFINITY : most};
}

Mamba2Config read_mamba(const ConfigReader& config, int64_t width) {
  config.require("hidden_act", "silu");
  Mamba2Config mamba{.prefix = "mamba.",
                     .heads = config.size("mamba_n_heads", 128),
                     .groups = config.size("mamba_n_groups", 1),
                     .state_dim = config.size("mamba_d_state", 256),
                     .taps = read_taps(config, "mamba_d_conv", 4),
                     .convolution_bias = config.flag("mamba_conv_bias", true),
                     .input_bias = config.flag("mamba_proj_bias", false),
                     .step_limits = read_step_limits(config, "time_step_limit")};
  if (width % mamba.heads != 0)
    config.refuse("mamba_n_heads", fmt::format("a divisor of the mixer's width, {}", width));
  if (mamba.heads % mamba.groups != 0)
    config.refuse("mamba_n_groups", "a divisor of mamba_n_heads");
  mamba.head_dim = width / mamba.heads;
  if (!config.is("mamba_d_head", "auto") &&
      config.size("mamba_d_head", mamba.head_dim) != mamba.head_dim)
    config.refuse("mamba_d_head",
                  fmt::format("the mixer's width ÷ mamba_n_heads, which is {}", mamba.head_dim));
  return mamba;
}

}  // namespace weft::families
