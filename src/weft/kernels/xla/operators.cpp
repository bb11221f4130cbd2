#include "weft/kernels/xla/operators.h"

#include <ATen/core/dispatch/Dispatcher.h>

#include "weft/base/error.h"
#include "weft/base/files.h"
#include "weft/base/format.h"
#include "weft/base/json.h"
#include "weft/base/log.h"
#include "weft/base/stopwatch.h"
#include "weft/kernels/xla/python.h"

namespace weft::xla {
namespace {

c10::IValue call_host(const char* name, std::vector<c10::IValue> stack = {}) {
  start_python();
  const std::string qualified = fmt::format("weft::{}", name);
  try {
    c10::Dispatcher::singleton().findSchemaOrThrow(qualified.c_str(), "").callBoxed(stack);
  } catch (const std::exception& error) {
    // Drop the stack trace that follows a Python exception's message; it does not help a user.
    const std::string_view message = error.what();
    fail("PyTorch/XLA: {}", message.substr(0, message.find("\n\n")));
  }
  return stack.empty() ? c10::IValue() : stack.front();
}

Json ask_host(const char* name, std::vector<c10::IValue> stack = {}) {
  const Tensor reply = call_host(name, std::move(stack)).toTensor();
  const auto* text = static_cast<const char*>(reply.const_data_ptr());
  return Json::parse(text, text + reply.numel());
}

Devices open_devices() {
  // Hosts may share a home folder, so each gets its own cache to avoid concurrent writes.
  const Path cache = user_cache_folder() / "weft" / "xla" / fmt::format("host-{}", workers().index);
  const log::Activity activity("opening the XLA devices");
  const KeptSignals kept;
  const Json found = ask_host("open_devices", {cache.string()});
  return {found["version"], found["kind"], found["is_real"],
          found["count"],   found["own"],  found["has_cache"] ? cache.string() : ""};
}

}  // namespace

const Workers& workers() {
  static const Workers found = [] {
    const Json reply = ask_host("workers");
    return Workers{reply["index"], reply["addresses"], reply["slice"]};
  }();
  return found;
}

const Devices& devices() {
  static const Devices opened = open_devices();
  return opened;
}

void arrange(int dp, int fsdp, int sp, int tp, DType compute) {
  call_host("arrange", {Shape{dp, fsdp, sp, tp}, compute == at::kFloat});
}

Tensor constrain(const Tensor& x, const ShardingSpec& cuts) {
  return call_host("constrain", {x, cuts}).toTensor();
}

Tensor assemble(const Tensors& tiles, const Shape& shape, const ShardingSpec& cuts) {
  return call_host("assemble", {tiles, shape, cuts}).toTensor();
}

Tensors tiles_of(const Tensor& x) { return call_host("tiles_of", {x}).toTensorVector(); }

void replace(const Tensor& x, const Tensor& values) { call_host("replace", {x, values}); }

Tensors optimization_barrier(const Tensors& tensors) {
  return call_host("tie", {tensors}).toTensorVector();
}

Tensor reinterpret(const Tensor& x, DType type) {
  return call_host("reinterpret", {x, type}).toTensor();
}

void run() {
  static int64_t compiled = 0;
  static bool is_first = true;
  const Stopwatch stopwatch;
  // A launch may block on compiling or on a running program, and we cannot tell which until it
  // ends.
  const log::Activity activity(std::exchange(is_first, false)
                                   ? "compiling a program for XLA, which may take minutes"
                                   : "waiting for XLA to run a program, or to compile a new one");
  const int64_t now_compiled = ask_host("run")["compiled"];
  const double taken = stopwatch.seconds();
  if (std::exchange(compiled, now_compiled) < now_compiled && taken >= 1) {
    log::info("compiled a program for XLA in {}", format_duration(taken));
  }
}

void wait() { call_host("wait"); }

AttentionResult Flash::forward() const {
  const Tensors results =
      call_host("flash", {heads.q, heads.k, heads.v, segments, scale, cuts}).toTensorVector();
  return {results[0], results[1]};
}

Heads Flash::backward(const Tensor& gradient, const AttentionResult& attended) const {
  const auto& [q, k, v] = heads;
  const Tensors inputs{gradient, q, k, v, attended.output, attended.log_sum_exp, segments};
  const Tensors results = call_host("flash_backward", {inputs, scale, cuts}).toTensorVector();
  return {results[0], results[1], results[2]};
}

}  // namespace weft::xla
