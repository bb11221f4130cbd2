#include "weft/launch/rendezvous.h"

#include <fmt/ranges.h>

#include "weft/base/format.h"
#include "weft/base/host.h"
#include "weft/base/log.h"
#include "weft/launch/job_signature.h"
#include "weft/launch/listeners.h"
#include "weft/launch/torchrun_store.h"

namespace weft {
namespace {

constexpr double longest_wait_for_hello = 30;
/// Also limits the nesting depth, since the parser is recursive.
constexpr size_t longest_hello = 6000;

/// "rank 3", "processes 1, 2 and 5"
std::string name_several(std::string_view one, std::string_view many, std::vector<int> numbers) {
  constexpr size_t most_listed = 8;
  if (numbers.empty()) return {};
  if (numbers.size() == 1) return fmt::format("{} {}", one, numbers.front());
  const std::string last = numbers.size() > most_listed
                               ? fmt::format("{} more", numbers.size() - most_listed + 1)
                               : std::to_string(numbers.back());
  numbers.resize(std::min(numbers.size(), most_listed) - 1);
  return fmt::format("{} {} and {}", many, fmt::join(numbers, ", "), last);
}

}  // namespace

Rendezvous::Rendezvous(Launch launch)
    : launch_(std::move(launch)),
      listeners_(listen_for_ranks(launch_.placement)),
      hosts_(launch_.placement.ranks()) {
  hosts_.front() = host_name();
  if (launch_.placement.port_is_taken) leave_port_with_torchrun(launch_.placement, port());
}

std::string Rendezvous::addresses() const {
  std::set<std::string> all;
  for (const Socket& listener : listeners_) all.insert(listener.local().to_string());
  return fmt::format("{}", fmt::join(all, " or "));
}

std::vector<pollfd> Rendezvous::events() const {
  std::vector<pollfd> all;
  all.reserve(listeners_.size() + callers_.size());
  for (const Socket& listener : listeners_) all.push_back({listener.descriptor(), POLLIN});
  for (const Caller& caller : callers_) all.push_back(caller.channel.events());
  return all;
}

Rendezvous::Admissions Rendezvous::admit(double now) {
  for (const Socket& listener : listeners_) {
    for (Socket socket = listener.accept(); socket.is_open(); socket = listener.accept())
      callers_.push_back({Channel(std::move(socket)), now});
  }
  Admissions admissions;
  for (Caller& caller : callers_) {
    // A rank sends only its hello until rank 0 has replied.
    const std::vector<Json> messages = caller.channel.receive(longest_hello);
    try {
      if (!messages.empty()) greet(caller.channel, messages.front(), admissions);
    } catch (const Json::exception&) {
      caller.channel = {};
    }
  }
  callers_.remove_if([&](const Caller& caller) {
    return !caller.channel.is_open() || now - caller.since > longest_wait_for_hello;
  });
  return admissions;
}

bool Rendezvous::is_of_this_job(const Json& hello) const {
  const Placement& placement = launch_.placement;
  if (hello.at("job") != placement.job) return false;
  // If rank 0 could not read its settings, it is exiting anyway, and tells everyone who connects.
  if (!placement.job.empty() || !own_job_signature.is_known()) return true;
  return hello.at("command") == launch_.command &&
         hello.at("num_processes") == placement.processes &&
         own_job_signature.matches({hello.value("signature", JobSignature{}.hashes)});
}

void Rendezvous::greet(Channel& channel, const Json& hello, Admissions& admissions) {
  if (!is_of_this_job(hello)) {
    if (!std::exchange(has_warned_of_stranger_, true)) {
      log::warn("turned away a process on {}, whose command is not this job's. The job continues.",
                excerpt(hello.at("host").get<std::string>()));
    }
    channel.send({{"refused", "its job has another command or id"}});
    return;
  }
  const std::optional<Failure> rejection = reason_to_reject(hello);
  heard_.insert(hello.at("process").get<int>());
  if (rejection) {
    if (!admissions.rejection) admissions.rejection = rejection;
    rejected_.push_back(std::exchange(channel, {}));
    return;
  }
  const int rank = hello.at("rank");
  hosts_[rank] = hello.at("host");
  channel.send({{"beat", 0}});
  admissions.arrivals.push_back({rank, hosts_[rank], std::exchange(channel, {})});
}

std::optional<Failure> Rendezvous::reason_to_reject(const Json& hello) const {
  const std::string who = fmt::format("process {} on {}", hello.at("process").get<int>(),
                                      hello.at("host").get<std::string>());
  if (hello.contains("failure")) {
    return Failure{who + ": " + hello["failure"].get<std::string>(), hello.at("status")};
  }
  const Json own = identity_of(launch_);
  for (const auto& [name, value] : own.items()) {
    if (hello.at(name) == value) continue;
    return Failure{
        fmt::format("{} has {} {}, and process 0 on {} has {}.\nRun the same command and "
                    "the same weft on every host.",
                    who, name, describe(hello[name]), host_name(), describe(value)),
        2};
  }
  const size_t rank = hello.at("rank");
  if (rank >= hosts_.size()) return Failure{who + " claims a rank that this job does not have."};
  if (hosts_[rank].empty()) return std::nullopt;
  return Failure{
      fmt::format("{} has the same process_id as one on {}. Give each its own.", who, hosts_[rank]),
      2};
}

std::vector<int> Rendezvous::absent(int stride) const {
  std::vector<int> numbers;
  for (int rank = 0; rank < std::ssize(hosts_); rank += stride) {
    if (hosts_[rank].empty()) numbers.push_back(rank / stride);
  }
  return numbers;
}

std::string Rendezvous::missing_processes() const {
  return name_several("process", "processes", absent(launch_.placement.nproc));
}

std::string Rendezvous::missing() const {
  const std::string processes = missing_processes();
  return processes.empty() ? name_several("rank", "ranks", absent(1)) : processes;
}

void Rendezvous::tell_the_rest(const Json& end) {
  for (; told_ < rejected_.size(); ++told_) rejected_[told_].send(end);
}

}  // namespace weft
