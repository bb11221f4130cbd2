// What libtorch needs from a device besides its operators: memory, streams and events.

#include <ATen/detail/PrivateUse1HooksInterface.h>
#include <c10/core/impl/DeviceGuardImplInterface.h>

#include "simulated/ledger.h"

namespace weft::simulated {
namespace {

constexpr at::DeviceType own_type = at::kPrivateUse1;
constexpr c10::DeviceIndex most_devices = 16;
constexpr int64_t streams_in_pool = 32;

/// As in CUDA, each thread starts on device 0.
thread_local c10::DeviceIndex current_index = 0;

void release_block(void* address) { ledger().release(address); }

class Memory final : public c10::Allocator {
 public:
  explicit Memory(bool is_pinned) : is_pinned_(is_pinned) {}

  c10::DataPtr allocate(size_t bytes) override {
    if (is_pinned_) {
      void* address = ledger().allocate_pinned(bytes);
      return {address, address, release_block, at::kCPU};
    }
    if (current_index != ledger().claimed) violation("a tensor is made on another rank's GPU");
    void* address = ledger().allocate(bytes);
    return {address, address, release_block, {own_type, current_index}};
  }

  void copy_data(void* /*target*/, const void* /*source*/, size_t /*count*/) const override {
    violation("a storage is copied");
  }

 private:
  bool is_pinned_;
};

class Streams final : public c10::impl::DeviceGuardImplInterface {
 public:
  at::DeviceType type() const override { return own_type; }
  c10::DeviceIndex deviceCount() const noexcept override { return most_devices; }
  at::Device getDevice() const override { return {own_type, current_index}; }
  void setDevice(at::Device device) const override { uncheckedSetDevice(device); }
  void uncheckedSetDevice(at::Device device) const noexcept override {
    current_index = device.index();
  }
  at::Device exchangeDevice(at::Device device) const override {
    return {own_type, std::exchange(current_index, device.index())};
  }

  c10::Stream getStream(at::Device device) const override {
    return named(device, current_stream());
  }
  c10::Stream getDefaultStream(at::Device device) const override { return named(device, 0); }
  c10::Stream getStreamFromGlobalPool(at::Device device, bool is_urgent) const override {
    static std::array<std::atomic<int64_t>, 2> dealt{};
    return named(device, (is_urgent ? 100 : 200) + dealt[is_urgent ? 1 : 0]++ % streams_in_pool);
  }
  c10::Stream exchangeStream(c10::Stream stream) const override {
    return named(stream.device(), std::exchange(current_stream(), stream.id()));
  }
  void synchronizeStream(const c10::Stream& stream) const override {
    ledger().host_waits(stream.id(), "for the stream");
  }

  void record(void** event, const c10::Stream& stream, c10::DeviceIndex /*index*/,
              c10::EventFlag /*flag*/) const override {
    destroyEvent(*event, 0);
    *event = new Mark{ledger().mark(stream.id()), !ledger().is_stuck};
  }
  void block(void* event, const c10::Stream& stream) const override {
    if (event != nullptr) ledger().wait(stream.id(), static_cast<Mark*>(event)->clock);
  }
  bool queryEvent(void* event) const override { return static_cast<Mark*>(event)->is_reached; }
  void destroyEvent(void* event, c10::DeviceIndex /*index*/) const noexcept override {
    delete static_cast<Mark*>(event);
  }

 private:
  struct Mark {
    Clock clock;
    bool is_reached;
  };

  static c10::Stream named(at::Device device, int64_t id) {
    return c10::Stream(c10::Stream::UNSAFE, device, id);
  }
};

class Hooks final : public at::PrivateUse1HooksInterface {
 public:
  bool isBuilt() const override { return true; }
  bool isAvailable() const override { return true; }
  bool hasPrimaryContext(c10::DeviceIndex index) const override {
    return index == ledger().claimed;
  }
  bool isPinnedPtr(const void* address) const override { return ledger().is_pinned(address); }
  c10::Allocator* getPinnedMemoryAllocator() const override {
    static auto* const pinned = new Memory(true);
    return pinned;
  }
};

}  // namespace

void install_device() {
  c10::register_privateuse1_backend("simulated");
  c10::SetAllocator(own_type, new Memory(false));
  const c10::impl::DeviceGuardImplRegistrar registrar(own_type, new Streams);
  at::RegisterPrivateUse1HooksInterface(new Hooks);
}

}  // namespace weft::simulated
