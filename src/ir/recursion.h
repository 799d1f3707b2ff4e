#pragma once

#include <coroutine>
#include <optional>
#include <utility>

namespace isomorph {

namespace detail {

struct RecursionFrame {
  std::coroutine_handle<> handle;
  RecursionFrame* caller = nullptr;
  RecursionFrame** top = nullptr;
};

template <class T>
struct RecursionResult : RecursionFrame {
  using Slot = std::optional<T>;
  void return_value(T value) { slot->emplace(std::move(value)); }
  Slot* slot = nullptr;
};

template <>
struct RecursionResult<void> : RecursionFrame {
  using Slot = std::optional<bool>;
  void return_void() const { *slot = true; }
  Slot* slot = nullptr;
};

}  // namespace detail

/// The result of a recursive function whose frames lie on the heap, so that no term is too deep for it. Such a
/// function calls another with `co_await`; an ordinary one calls it with `run()`. An exception unwinds all frames up
/// to `run()`: none of them can catch it.
///
/// GCC 12 mishandles temporaries of aggregate type, `?:`, `&&` and `||` in a statement with `co_await`. Name them
/// first.
template <class T = void>
class [[nodiscard]] Recursion {
 public:
  struct promise_type : detail::RecursionResult<T> {
    Recursion get_return_object() {
      this->handle = std::coroutine_handle<promise_type>::from_promise(*this);
      return Recursion(this);
    }
    std::suspend_always initial_suspend() const noexcept { return {}; }
    std::suspend_always final_suspend() const noexcept { return {}; }
    void unhandled_exception() const { throw; }
  };

  Recursion(Recursion&& other) noexcept : unstarted_(std::exchange(other.unstarted_, nullptr)) {}
  ~Recursion() {
    if (unstarted_ != nullptr) unstarted_->handle.destroy();
  }

  bool await_ready() const { return false; }
  template <class Promise>
  void await_suspend(std::coroutine_handle<Promise> caller) {
    push(caller.promise().top);
  }
  T await_resume() {
    if constexpr (!std::is_void_v<T>) return std::move(*result_);
  }

  T run() {
    struct Stack {
      detail::RecursionFrame* top = nullptr;
      void pop() { std::coroutine_handle<>(std::exchange(top, top->caller)->handle).destroy(); }
      ~Stack() {
        while (top != nullptr) pop();
      }
    } stack;
    push(&stack.top);
    while (stack.top != nullptr) {
      const std::coroutine_handle<> handle = stack.top->handle;
      handle.resume();
      if (handle.done()) stack.pop();
    }
    return await_resume();
  }

 private:
  explicit Recursion(promise_type* frame) : unstarted_(frame) {}

  void push(detail::RecursionFrame** top) {
    promise_type* frame = std::exchange(unstarted_, nullptr);
    frame->slot = &result_;
    frame->top = top;
    frame->caller = std::exchange(*top, frame);
  }

  promise_type* unstarted_;
  typename promise_type::Slot result_;
};

}  // namespace isomorph
