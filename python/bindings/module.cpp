#include <unistd.h>

#include "bindings.h"
#include "support/error.h"
#include "support/interrupt.h"

namespace isomorph {
namespace {

/// Runs Python's signal handlers. What one raises stays pending until the Error `interrupted` has unwound the work.
bool signal_handler_raised() {
  if (gettid() != getpid()) return false;  // Python handles signals on its main thread alone.
  const nb::gil_scoped_acquire gil;
  return PyErr_Occurred() != nullptr || PyErr_CheckSignals() != 0;
}

void raise_in_python(const std::exception_ptr& thrown, void* error_class) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Error& error) {
    if (PyErr_Occurred() != nullptr) return;
    const auto printable = [](std::string_view text) { return decode(text, "backslashreplace"); };
    const auto& [code, cause, remedy, where] = error.diagnostic();
    const nb::object raised = nb::handle(static_cast<PyObject*>(error_class))(
        printable(error.what()), printable(name_of(code)), printable(cause), printable(remedy), printable(where));
    PyErr_SetObject(raised.type().ptr(), raised.ptr());
  }
}

}  // namespace
}  // namespace isomorph

NB_MODULE(_core, module) {  // NOLINT(performance-unnecessary-value-param)
  using namespace isomorph;
  import_numpy();
  nb::set_leak_warnings(false);
  set_interrupt_hook(signal_handler_raised);
  nb::object error_class = nb::module_::import_("isomorph._error").attr("Error");
  nb::register_exception_translator(raise_in_python, error_class.release().ptr());
  bind_ir(module);
  bind_passes(module);
  bind_model(module);
  bind_description(module);
}
