#include "weft/mesh/axes.h"

#include <numeric>

#include <fmt/ranges.h>

#include "weft/base/error.h"
#include "weft/base/format.h"

namespace weft {
namespace {

constexpr std::array innermost_first{Axis::tp, Axis::sp, Axis::fsdp, Axis::dp};

/// Keeps as much of tp and sp as divides the ranks, and gives the rest to fsdp.
std::string nearest_mesh(std::span<const int64_t> sizes, int ranks) {
  const auto kept = [&](Axis axis, int64_t room) {
    return std::gcd(std::max<int64_t>(sizes[static_cast<int>(axis)], 1), room);
  };
  const int64_t tp = kept(Axis::tp, ranks);
  return fmt::format("1,-1,{},{}", tp, kept(Axis::sp, ranks / tp));
}

}  // namespace

std::string_view name_of(Axis axis) {
  return std::array{"dp", "fsdp", "tp", "sp"}[static_cast<int>(axis)];
}

std::optional<Axis> axis_named(std::string_view name) {
  if (name == "mp") return Axis::tp;
  for (const Axis axis : all_axes) {
    if (name_of(axis) == name) return axis;
  }
  return std::nullopt;
}

int MeshShape::size(const Axes& axes) const {
  int product = 1;
  for (const Axis axis : axes) product *= size(axis);
  return product;
}

int MeshShape::ranks() const { return size({all_axes.begin(), all_axes.end()}); }

int MeshShape::stride(Axis axis) const {
  int stride = 1;
  for (const Axis inner : innermost_first) {
    if (inner == axis) break;
    stride *= size(inner);
  }
  return stride;
}

std::string MeshShape::to_string() const { return fmt::format("{}", fmt::join(sizes_, ",")); }

MeshShape resolve_mesh(std::span<const int64_t> sizes, int ranks) {
  double fixed = 1;  // four large sizes would overflow an integer
  for (const int64_t size : sizes) fixed *= static_cast<double>(std::abs(size));
  const bool open = std::ranges::count(sizes, -1) > 0;
  if (fixed > ranks || (open ? ranks % static_cast<int>(fixed) != 0 : fixed != ranks)) {
    reject("mesh {} needs {}{:.0f} process{}, and {} {} started. Try --mesh {}{}.",
           fmt::join(sizes, ","), open ? "a multiple of " : "", fixed, fixed == 1 ? "" : "es",
           ranks, ranks == 1 ? "was" : "were", nearest_mesh(sizes, ranks),
           ranks == 1 ? fmt::format(" or --nproc {:.0f}", fixed) : "");
  }
  std::array<int, 4> resolved{};
  std::ranges::transform(sizes, resolved.begin(), [&](int64_t size) {
    return size == -1 ? ranks / static_cast<int>(fixed) : static_cast<int>(size);
  });
  return MeshShape(resolved);
}

MeshShape resolve_device_mesh(std::span<const int64_t> sizes, int devices) {
  try {
    return resolve_mesh(sizes, devices);
  } catch (const InputError&) {
    reject("mesh {} does not fit the {} that XLA has. Try --mesh {}.", fmt::join(sizes, ","),
           counted(devices, "device"), nearest_mesh(sizes, devices));
  }
}

int MeshCoordinate::index(const Axes& axes) const {
  int joint = 0;
  for (const Axis axis : axes) joint = joint * shape.size(axis) + index(axis);
  return joint;
}

std::vector<MeshCoordinate> MeshCoordinate::along(const Axes& axes) const {
  std::vector<MeshCoordinate> places{*this};
  for (const Axis axis : axes) {
    std::vector<MeshCoordinate> finer;
    for (const MeshCoordinate& place : places) {
      for (int other = 0; other < shape.size(axis); ++other) {
        finer.push_back({shape, place.rank + (other - index(axis)) * shape.stride(axis)});
      }
    }
    places = std::move(finer);
  }
  return places;
}

Range MeshCoordinate::share_of(Range whole, const Axes& axes) const {
  for (const Axis axis : axes) {
    whole = even_part(whole.size(), shape.size(axis), index(axis)).shifted(whole.begin);
  }
  return whole;
}

}  // namespace weft
