#pragma once

namespace isomorph {

/// Sets what says whether the user has asked to stop, as by Ctrl-C. It is called on the thread that compiles or
/// runs, at each `check_interrupt`, and so must seldom do more than read a clock.
void set_interrupt_hook(bool (*requested)());

/// Throws the Error `interrupted` if the user has asked to stop. Takes a few nanoseconds: call it in any long loop.
void check_interrupt();

}  // namespace isomorph
