#pragma once

#include "weft/base/error.h"
#include "weft/base/json.h"

namespace weft {

/// Why a request is refused or has failed. Any other InputError means status 400.
class ApiError : public InputError {
 public:
  ApiError(int status, const std::string& message, std::string parameter = "",
           std::string code = "")
      : InputError(message),
        status_(status),
        parameter_(std::move(parameter)),
        code_(std::move(code)) {}

  int status() const { return status_; }

  /// In OpenAI's form.
  Json body() const {
    const auto or_null = [](const std::string& text) { return text.empty() ? Json() : Json(text); };
    const char* type = status_ >= 500   ? "server_error"
                       : status_ == 429 ? "rate_limit_error"
                                        : "invalid_request_error";
    return {{"error",
             {{"message", what()},
              {"type", type},
              {"param", or_null(parameter_)},
              {"code", or_null(code_)}}}};
  }

 private:
  int status_;
  std::string parameter_;
  std::string code_;
};

/// Runs `read`, and blames an InputError on that parameter.
template <typename Read>
auto blaming(const std::string& parameter, const Read& read) {
  try {
    return read();
  } catch (const ApiError&) {
    throw;
  } catch (const InputError& error) {
    throw ApiError(400, error.what(), parameter);
  }
}

/// A request may quote text that is not UTF-8, and so may an error about it.
inline std::string to_json_text(const Json& value) {
  return value.dump(-1, ' ', false, Json::error_handler_t::replace);
}

}  // namespace weft
