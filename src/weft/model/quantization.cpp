#include "weft/model/quantization.h"

#include <numeric>

#include "weft/base/format.h"
#include "weft/model/config_reader.h"
#include "weft/model/weight_format.h"

namespace weft {

Quantization Quantization::of(const ConfigReader& config) {
  if (!config.has("quantization_config")) return {};
  const ConfigReader fields = config.section("quantization_config");
  // The first bitsandbytes configs name no method.
  const std::string name = fields.text(
      "quant_method", fields.has("load_in_4bit") ? std::optional("bitsandbytes") : std::nullopt);
  const auto refuse = [&](const std::string& what) {
    config.reject_model(
        fmt::format("this model is quantized with {}, which weft cannot read.\nUse its unquantized "
                    "version, or one in FP8, MXFP4 or bitsandbytes' NF4.",
                    what));
  };
  Quantization result;
  if (name == "fp8") {
    result.method = Method::fp8;
    fields.require("fmt", "e4m3");
    result.fp8_tile = fields
                          .list(
                              "weight_block_size",
                              [](const Json& size) {
                                return size.is_number_integer() && size > 0 && size <= INT32_MAX;
                              },
                              "two positive whole numbers")
                          .get<Shape>();
    if (fields.has("weight_block_size") && result.fp8_tile.size() != 2)
      fields.refuse("weight_block_size", "a list of two positive whole numbers");
  } else if (name == "mxfp4") {
    result.method = Method::mxfp4;
  } else if (name == "bitsandbytes") {
    result.method = Method::nf4;
    if (!fields.flag("load_in_4bit", false)) refuse("bitsandbytes' 8-bit format");
    if (fields.text("bnb_4bit_quant_type", "fp4") != "nf4") refuse("bitsandbytes' FP4");
  } else {
    refuse(excerpt(name));
  }
  for (const char* key : {"modules_to_not_convert", "llm_int8_skip_modules"}) {
    for (const Json& module :
         fields.list(key, [](const Json& each) { return each.is_string(); }, "module names"))
      result.skipped.push_back(module);
  }
  return result;
}

const WeightFormat& Quantization::fp8_format_for(int64_t width) const {
  return fp8_format(std::gcd(width, fp8_tile.empty() ? width : fp8_tile[1]));
}

const WeightFormat* Quantization::format_of(const StoredTensor& tensor) const {
  if (method == Method::none || !tensor.is_block_linear()) return nullptr;
  if (found) return found->contains(tensor.name) ? found->at(tensor.name) : nullptr;
  if (tensor.is_router()) return nullptr;
  if (method == Method::mxfp4) return tensor.is_in_moe ? &mxfp4_format() : nullptr;
  const std::string path = '.' + tensor.name;
  for (const std::string& module : skipped) {
    if (path.find('.' + module + '.') != std::string::npos) return nullptr;
  }
  if (method == Method::fp8) return &fp8_format_for(tensor.shape[1]);
  // bitsandbytes quantizes only what transformers makes a linear module of.
  return tensor.stack_in_file && tensor.stack_in_file->is_usual ? nullptr : &nf4_format();
}

}  // namespace weft
