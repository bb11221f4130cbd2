#include "weft/kernels/xla/python.h"

#include <dlfcn.h>

#include "weft/base/error.h"
#include "weft/base/json.h"
#include "weft/base/log.h"

namespace weft::xla {
namespace {

/// A torch on the user's PYTHONPATH would bring a second libtorch, so ours comes first.
constexpr std::string_view python_start = R"(
import runpy, site, sys
sys.path[:0] = site.getsitepackages()
host = runpy.run_path({})
)";

/// Python is loaded at run time, so that a run on the CPU never pays for it.
class PythonLibrary {
 public:
  // Its extension modules expect to find its symbols in the program.
  PythonLibrary() : handle_(dlopen(python_paths.library, RTLD_NOW | RTLD_GLOBAL)) {
    if (handle_ == nullptr) fail("cannot load Python for PyTorch/XLA: {}", dlerror());
  }

  template <typename Type>
  Type& symbol(const char* name) const {
    void* address = dlsym(handle_, name);
    if (address == nullptr) fail("{} has no {}", python_paths.library, name);
    return *reinterpret_cast<Type*>(address);
  }

 private:
  void* handle_;
};

bool run_host() {
  const log::Activity activity("loading PyTorch/XLA");
  const KeptSignals kept;
  const PythonLibrary python;
  const auto set_path = [&](const char* setter, const std::string& path) {
    const auto decode = python.symbol<wchar_t*(const char*, size_t*)>("Py_DecodeLocale");
    python.symbol<void(const wchar_t*)>(setter)(decode(path.c_str(), nullptr));
  };
  set_path("Py_SetPythonHome", python_paths.prefix);
  set_path("Py_SetProgramName", fmt::format("{}/bin/python", python_paths.prefix));
  python.symbol<int>("Py_NoUserSiteDirectory") = 1;
  python.symbol<void(int)>("Py_InitializeEx")(/*handles_signals=*/0);
  const std::string code = fmt::format(python_start, Json(python_paths.host).dump());
  const bool has_run = python.symbol<int(const char*)>("PyRun_SimpleString")(code.c_str()) == 0;
  // Release the GIL. Each operator takes it for itself, on whichever thread calls it.
  python.symbol<void*()>("PyEval_SaveThread")();
  return has_run;
}

}  // namespace

void start_python() {
  static const bool has_started = run_host();
  if (!has_started) {
    fail("PyTorch/XLA did not load, as Python says above. Delete {} and start ./run again.",
         python_paths.prefix);
  }
}

KeptSignals::KeptSignals() {
  for (size_t index = 0; index < signals.size(); ++index) {
    sigaction(signals[index], nullptr, &actions_[index]);
  }
}

KeptSignals::~KeptSignals() {
  for (size_t index = 0; index < signals.size(); ++index) {
    sigaction(signals[index], &actions_[index], nullptr);
  }
}

}  // namespace weft::xla
