#include "peer.h"

#include <fmt/core.h>

#include <cstdlib>
#include <cstring>
#include <filesystem>

#include "import/front_end.h"
#include "npy.h"
#include "support/bad_option.h"

namespace isomorph::cli {
namespace {

constexpr std::string_view script =
#include "peer.inc"
    ;
constexpr const char* how_to_install =
    "run `pip install onnxruntime`, or set ISOMORPH_PYTHON to a Python that has that package";

/// The one that is asked for, or else that of the environment which the command lies in.
std::string find_python(const std::filesystem::path& command) {
  if (const char* chosen = std::getenv("ISOMORPH_PYTHON"); chosen != nullptr && *chosen != '\0') return chosen;
  std::error_code absent;
  const auto beside = command.parent_path() / "python3";
  return command.has_parent_path() && std::filesystem::exists(beside, absent) ? beside.string() : "python3";
}

ChildProcess start_python(const std::string& python, const std::string& model) {
  const ModelSource source = ModelSource::open(model);
  if (source.is_compiled() || &source.front_end() != &front_end_named("ONNX"))
    bad_option("ONNX Runtime cannot read this kind of file", "give --against an ONNX file");
  try {
    return ChildProcess({python, "-c", std::string(script), model});
  } catch (const Error& error) {
    fail({.code = ErrorCode::io, .cause = error.diagnostic().cause, .remedy = how_to_install});
  }
}

}  // namespace

Peer::Peer(const Arguments& arguments)
    : python_(find_python(arguments.command)), child_(start_python(python_, arguments.model)) {
  title_ = "ONNX Runtime " + receive();
}

std::vector<Object> Peer::start(const Session& session) {
  std::vector<Feed> feeds = session.feeds;
  for (const auto& [name, tensor] : session.options.constants) feeds.push_back({name, tensor});
  send(std::to_string(session.model.threads()));
  send(std::to_string(feeds.size()));
  for (const auto& [name, value] : feeds) {
    send(name);
    send(encode_npy(value.tensor()));
  }
  return outputs_of(receive_value());
}

std::vector<double> Peer::time(std::size_t runs, double seconds) {
  send(std::to_string(runs));
  send(fmt::format("{}", seconds));
  const std::string bytes = receive();
  std::vector<double> times(bytes.size() / sizeof(double));
  std::memcpy(times.data(), bytes.data(), times.size() * sizeof(double));
  return times;
}

void Peer::send(std::string_view message) {
  const std::uint64_t length = message.size();
  child_.write({reinterpret_cast<const char*>(&length), sizeof length});
  child_.write(message);
}

std::string Peer::receive() {
  std::uint64_t length = 0;
  std::optional<std::string> message = child_.read(sizeof length);
  if (message) {
    std::memcpy(&length, message->data(), sizeof length);
    message = child_.read(length);
  }
  if (message && message->starts_with('+')) return message->substr(1);
  const std::string problem = message && !message->empty() ? message->substr(1) : "its process has ended";
  if (title_.empty()) {
    fail({.code = ErrorCode::io,
          .cause = fmt::format("{} cannot load onnxruntime: {}", python_, problem),
          .remedy = how_to_install});
  }
  fail({.code = ErrorCode::unsupported,
        .cause = fmt::format("{} cannot run the model: {}", title_, problem),
        .remedy = "leave out --against to time isomorph alone"});
}

Object Peer::receive_value() {
  const int parts = std::stoi(receive());
  if (parts < 0) return decode_npy(receive());
  std::vector<Object> fields(parts);
  for (Object& field : fields) field = receive_value();
  return {Object::Kind::tuple, std::move(fields)};
}

}  // namespace isomorph::cli
