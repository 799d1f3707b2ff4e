#include <exception>
#include <utility>

#include "bindings.h"
#include "os/fork_safe.h"
#include "os/pages.h"
#include "os/process.h"
#include "support/error.h"
#include "support/interrupt.h"

namespace isomorph {
namespace {

/// Runs Python's signal handlers. What one raises stays pending until the Error `interrupted` has unwound the work.
bool signal_handler_raised() {
  if (!is_main_thread()) return false;  // Python handles signals on its main thread alone.
  const nb::gil_scoped_acquire gil;
  return PyErr_Occurred() != nullptr || PyErr_CheckSignals() != 0;
}

/// What this thread's innermost `call_until` asks, if there is one.
thread_local PyObject* should_stop = nullptr;

/// The C++ runtime allocates a thread's record of exceptions at its first use, and aborts if it cannot. So that must
/// not be the throw that reports a lack of memory.
void prepare_to_throw() { static_cast<void>(std::current_exception()); }

bool stop_requested() {
  static thread_local std::int64_t next_time = 0;
  const std::int64_t now = coarse_milliseconds();
  if (now < next_time || ForkBarrier::is_raised()) return false;  // Its holder must not wait for Python's lock.
  next_time = now + 50;
  prepare_to_throw();
  if (signal_handler_raised()) return true;
  if (should_stop == nullptr) return false;
  const nb::gil_scoped_acquire gil;
  const nb::object answer = nb::steal(PyObject_CallNoArgs(should_stop));
  return !answer.is_valid() || answer.is(Py_True);
}

/// Calls `work`, which is interrupted once `stop` returns True.
nb::object call_until(nb::handle stop, nb::handle work) {
  PyObject* outer = std::exchange(should_stop, stop.ptr());
  nb::object result = nb::steal(PyObject_CallNoArgs(work.ptr()));
  should_stop = outer;
  if (!result.is_valid()) throw nb::python_error();
  return result;
}

void raise_in_python(const std::exception_ptr& thrown, void* error_module) {
  try {
    std::rethrow_exception(thrown);
  } catch (const std::bad_alloc&) {
    raise_in_python(std::make_exception_ptr(out_of_memory()), error_module);
  } catch (const Error& error) {
    if (PyErr_Occurred() != nullptr) return;
    const auto printable = [](std::string_view text) { return decode(text, "backslashreplace"); };
    const auto& [code, cause, remedy, where] = error.diagnostic();
    const char* kind = code == ErrorCode::out_of_memory ? "OutOfMemoryError" : "Error";
    const nb::object raised = nb::handle(static_cast<PyObject*>(error_module))
                                  .attr(kind)(printable(error.what()), printable(name_of(code)), printable(cause),
                                              printable(remedy), printable(where));
    PyErr_SetObject(raised.type().ptr(), raised.ptr());
  }
}

}  // namespace
}  // namespace isomorph

NB_MODULE(_core, module) {  // NOLINT(performance-unnecessary-value-param)
  using namespace isomorph;
  prepare_to_throw();
  import_numpy();
  nb::set_leak_warnings(false);
  set_interrupt_hook(stop_requested);
  module.def("call_until", call_until);
  nb::register_exception_translator(raise_in_python, nb::module_::import_("isomorph._error").release().ptr());
  bind_ir(module);
  bind_passes(module);
  bind_model(module);
  bind_check(module);
  bind_description(module);
  bind_dlpack(module);
}
