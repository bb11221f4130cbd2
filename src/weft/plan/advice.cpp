#include "weft/plan/advice.h"

#include "weft/base/format.h"

namespace weft {
namespace {

constexpr int64_t advised_rank = 16;
constexpr int most_times_the_devices = 256;
constexpr int64_t shortest_advised = 128;

/// Changes a workload and returns the matching flags, or an empty string if nothing changed.
using Change = std::function<std::string(Workload&)>;

std::string leave_to_auto(Workload& work) {
  Settings& settings = work.settings;
  Names flags;
  if (std::exchange(settings.micro_batch_size, {})) flags.emplace_back("--micro_batch_size auto");
  if (std::exchange(settings.loss_chunk, {})) flags.emplace_back("--loss_chunk auto");
  if (std::exchange(settings.gradient_checkpointing, {}).value_or(Recompute::blocks) !=
      Recompute::blocks) {
    flags.emplace_back("--gradient_checkpointing auto");
  }
  if (settings.attn_mechanism == "vanilla") flags.emplace_back("--attn_mechanism auto");
  settings.attn_mechanism = "auto";
  return fmt::format("{}", fmt::join(flags, " "));
}

using OffloadChoice = decltype(Settings::offload);

std::string offload_to(OffloadChoice level, Workload& work) {
  if (!work.device.is_gpu || only_generates(work.command)) return "";
  return std::exchange(work.settings.offload, level) == level ? ""
                                                              : fmt::format("--offload {}", level);
}

std::string bfloat16_weights(Workload& work) {
  if (!work.trains() || work.model.adapter.exists()) return "";
  if (work.settings.param_dtype == "bfloat16") return "";
  work.settings.param_dtype = "bfloat16";
  return "--param_dtype bfloat16";
}

std::string use_adafactor(Workload& work) {
  if (!work.trains() || work.model.adapter.exists()) return "";
  if (work.settings.optimizer == "adafactor") return "";
  work.settings.optimizer = "adafactor";
  return "--optimizer adafactor";
}

std::string adapt(Workload& work) {
  if (!work.trains() || work.model.adapter.exists() || !work.settings.frozen_weights.empty())
    return "";
  for (const StoredTensor& tensor : WeightTable(work.model).stored_tensors()) {
    if (tensor.is_block_linear() && !tensor.is_in_moe && tensor.takes_lora) {
      work.model.adapter.modules[tensor.module()] = {advised_rank, 1};
    }
  }
  return fmt::format("--lora_rank {}", advised_rank);
}

std::string quantize(Workload& work) {
  if (work.trains() && !work.model.adapter.exists()) return "";
  return std::exchange(work.settings.load_in_4bit, true) == true ? "" : "--load_in_4bit";
}

class Adviser {
 public:
  Adviser(const Workload& work, double limit) : work_(work), kinds_(work), limit_(limit) {}

  /// Makes the changes one after the other, until the workload fits.
  bool consider(const std::vector<Change>& changes, bool keeps_result) {
    Workload changed = work_;
    Names flags;
    for (const Change& change : changes) {
      if (flags.emplace_back(change(changed)).empty()) {
        flags.pop_back();
      } else if (const Plan plan = plan_for(changed); plan.fits && has_room_on_host(plan)) {
        const std::string text = fmt::format("{}", fmt::join(flags, " "));
        if (std::ranges::count(remedies, text, &Remedy::flags) == 0)
          remedies.push_back({text, plan.memory.peak(), keeps_result});
        return true;
      }
    }
    return false;
  }

  void consider_more_devices() {
    for (int times = 2; times <= most_times_the_devices; times *= 2) {
      for (const Axis axis : {Axis::fsdp, Axis::sp, Axis::tp}) {
        const auto add_devices = [&](Workload& work) {
          work.mesh = work.mesh.with(axis, times * work.mesh.size(axis));
          const std::string mesh = "--mesh " + work.mesh.to_string();
          return work.settings.devices ? fmt::format("--devices {} {}", work.mesh.ranks(), mesh)
                                       : mesh;
        };
        if (!consider({add_devices}, /*keeps_result=*/true)) continue;
        remedies.back().devices = times * work_.mesh.ranks();
        return;
      }
    }
  }

  void consider_shorter_rows() {
    const Settings& settings = work_.settings;
    if (!settings.max_length) return;
    // Without `truncation`, chats and pairs may be longer than `max_length`.
    int64_t length = *settings.max_length;
    for (const RowSizes& rows : {work_.rows, work_.eval_rows}) {
      while (length * rows.sides < rows.longest) length *= 2;
    }
    for (length /= 2; length >= shortest_advised; length /= 2) {
      const auto cut = [&](Workload& work) {
        for (RowSizes* rows : {&work.rows, &work.eval_rows}) {
          // Texts and packed rows grow with a higher `max_length`.
          const bool grows = length > *settings.max_length && rows->count > 0;
          if (grows || rows->longest > length * rows->sides) rows->longest = length * rows->sides;
          rows->mean = std::min<double>(rows->mean, rows->longest);
        }
        return fmt::format("--max_length {}{}", length,
                           settings.truncation == true ? "" : " --truncation true");
      };
      if (consider({cut}, /*keeps_result=*/false)) return;
    }
  }

  void consider_fewer_new_tokens() {
    const int64_t asked = std::min(new_token_limit(work_.settings), work_.generated.longest);
    for (int64_t tokens = asked / 2; tokens >= shortest_advised; tokens /= 2) {
      const auto cut = [&](Workload& work) {
        work.generated.longest =
            std::min(work.generated.longest, work.generated.longest_prompt + tokens);
        if (work.settings.trains_on_samples()) {
          work.rows.longest = std::min(work.rows.longest, work.generated.longest);
          work.rows.mean = std::min<double>(work.rows.mean, work.rows.longest);
        }
        return fmt::format("--max_new_tokens {}", tokens);
      };
      if (consider({cut}, /*keeps_result=*/false)) return;
    }
  }

  std::vector<Remedy> remedies;

 private:
  Plan plan_for(const Workload& changed) const {
    const bool keeps_weights_alike = changed.settings.param_dtype == work_.settings.param_dtype &&
                                     changed.settings.load_in_4bit == work_.settings.load_in_4bit &&
                                     changed.model.adapter.exists() == work_.model.adapter.exists();
    return keeps_weights_alike ? make_plan(changed, kinds_, limit_) : make_plan(changed, limit_);
  }

  bool has_room_on_host(const Plan& plan) const {
    return work_.device.host_room == 0 || plan.memory.offloaded <= work_.device.host_room;
  }

  const Workload& work_;
  WeightKinds kinds_;
  double limit_;
};

}  // namespace

std::vector<Remedy> find_remedies(const Workload& work, double limit) {
  Adviser adviser(work, limit);
  if (adviser.consider({leave_to_auto}, /*keeps_result=*/true)) return adviser.remedies;
  for (const OffloadChoice level : {OffloadChoice("optimizer"), OffloadChoice("all")}) {
    if (adviser.consider({std::bind_front(offload_to, level)}, /*keeps_result=*/true)) break;
  }
  adviser.consider_more_devices();
  if (!only_generates(work.command) && work.settings.objective != "grpo")
    adviser.consider_shorter_rows();
  adviser.consider_fewer_new_tokens();
  adviser.consider({bfloat16_weights, use_adafactor, leave_to_auto}, /*keeps_result=*/false);
  adviser.consider({use_adafactor, bfloat16_weights, leave_to_auto}, /*keeps_result=*/false);
  adviser.consider({adapt, quantize, leave_to_auto}, /*keeps_result=*/false);
  std::erase_if(adviser.remedies, [](const Remedy& remedy) {
    return remedy.flags.starts_with("--optimizer adafactor --param_dtype");  // the same pair again
  });
  return adviser.remedies;
}

std::string describe_remedies(const std::vector<Remedy>& remedies) {
  if (remedies.empty()) return "No setting makes it fit. It needs a smaller model, or more memory.";
  std::string text = "It would fit with any one of these:";
  size_t width = 0;
  for (const Remedy& remedy : remedies) width = std::max(width, remedy.flags.size());
  for (const Remedy& remedy : remedies) {
    text += fmt::format(
        "\n  {:{}}  {:>7}{}{}", remedy.flags, width, format_bytes(remedy.peak),
        remedy.devices > 0 ? fmt::format(" on each of {} such devices", remedy.devices) : "",
        remedy.keeps_result ? ", with the same results" : "");
  }
  return text;
}

}  // namespace weft
