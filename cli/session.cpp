#include "session.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <charconv>
#include <chrono>
#include <cstring>
#include <filesystem>
#include <random>
#include <sstream>

#include "npy.h"
#include "report.h"
#include "runtime/executable_file.h"
#include "support/narrow_float.h"

namespace isomorph::cli {
namespace {

[[noreturn]] void bad_flag(std::string_view flag, const std::string& text, std::string remedy) {
  fail({.code = ErrorCode::bad_option,
        .cause = fmt::format("{} {} cannot be read", flag, text),
        .remedy = std::move(remedy)});
}

std::vector<std::string> split_list(const std::string& text) {
  std::vector<std::string> items;
  std::istringstream stream(text);
  for (std::string item; std::getline(stream, item, ',');) items.push_back(item);
  return items;
}

template <class T>
std::optional<T> parse_number(std::string_view text) {
  T number{};
  const auto [end, problem] = std::from_chars(text.begin(), text.end(), number);
  return problem == std::errc() && end == text.end() ? std::optional(number) : std::nullopt;
}

/// One number has rank 0, unless a comma follows it.
template <class T>
Tensor parse_numbers(DType dtype, const std::string& text) {
  std::vector<T> numbers;
  for (const std::string& item : split_list(text)) {
    const auto number = parse_number<T>(item == "true" ? "1" : (item == "false" ? "0" : item));
    if (!number) return {};
    numbers.push_back(*number);
  }
  const bool is_scalar = numbers.size() == 1 && !text.ends_with(',');
  return Tensor::of(dtype, is_scalar ? Extents{} : Extents{std::ssize(numbers)}, numbers);
}

Tensor parse_constant(const std::string& text) {
  if (text.ends_with(".npy")) return read_npy(text);
  const Tensor integers = parse_numbers<std::int64_t>(DType::i64, text);
  return integers ? integers : parse_numbers<double>(DType::f64, text);
}

/// Splits NAME=VALUE. A name may hold equals signs, and of values only the path of a file may.
std::pair<std::string, std::string> split_assignment(const std::string& text) {
  std::size_t sign = text.find('=');
  if (sign == std::string::npos) return {"", text};
  const auto is_file = [](const std::string& path) {
    return path.ends_with(".npy") && access(path.c_str(), F_OK) == 0;
  };
  while (sign != text.rfind('=') && !is_file(text.substr(sign + 1))) sign = text.find('=', sign + 1);
  return {text.substr(0, sign), text.substr(sign + 1)};
}

/// Floats lie in [0, 1), and integers are 0 or 1.
Tensor random_tensor(DType dtype, Extents shape, std::mt19937_64& generator) {
  Tensor tensor = Tensor::allocate(dtype, std::move(shape));
  for (std::int64_t position = 0; position < tensor.count(); ++position) {
    const double real = static_cast<double>(generator() >> 40) * 0x1p-24;
    std::uint64_t bits = real < 0.5 ? 0 : 1;
    if (dtype == DType::string) {
      tensor.mutable_elements<std::string>()[position] = std::to_string(bits);
      continue;
    }
    if (dtype == DType::f64) bits = std::bit_cast<std::uint64_t>(real);
    if (dtype == DType::f32) bits = std::bit_cast<std::uint32_t>(static_cast<float>(real));
    if (is_narrow_float(dtype)) bits = encode_narrow(dtype, real);
    std::memcpy(tensor.mutable_data() + position * size_of(dtype), &bits, size_of(dtype));
  }
  return tensor;
}

NamedTensors read_inputs(const std::string& flag, const Signature& signature) {
  if (flag.ends_with(".npz")) return read_npz(flag);
  std::vector<std::string> names;
  for (const ValueInfo& input : signature.inputs) names.push_back(input.name);
  const auto [name, path] = split_named_file(flag, names);
  if (name.empty() && signature.inputs.size() != 1)
    bad_flag("--input", flag, "name the input, as in --input x=" + path);
  return {{name.empty() ? signature.inputs.front().name : name, read_npy(path)}};
}

/// A .npy file has only the bits of a type that NumPy lacks.
Tensor as_type(DType dtype, const Tensor& tensor) {
  if (numpy_has(dtype) || !is_unsigned(tensor.dtype()) || size_of(dtype) != size_of(tensor.dtype())) return tensor;
  return Tensor::borrow(dtype, tensor.shape(), tensor.bytes().data(), std::make_shared<Tensor>(tensor));
}

}  // namespace

std::string version_line() { return fmt::format("isomorph {}", version()); }

std::pair<std::string, std::string> split_named_file(const std::string& text, const std::vector<std::string>& names) {
  std::string longest;
  for (const std::string& name : names) {
    if (name.size() > longest.size() && text.starts_with(name + "=")) longest = name;
  }
  if (!longest.empty()) return {longest, text.substr(longest.size() + 1)};
  const std::string folder = text.substr(0, text.rfind('/') + 1);
  if (folder.find('=') != std::string::npos && access(folder.c_str(), F_OK) == 0) return {"", text};
  return split_assignment(text);
}

CompileOptions options_of(const Arguments& arguments) {
  CompileOptions options{.outputs = arguments.values,
                         .target = arguments.target,
                         .precision = arguments.precision,
                         .opt_level = arguments.opt_level,
                         .threads = arguments.threads,
                         .seed = arguments.seed,
                         .cache = !arguments.no_cache && !arguments.passes,
                         .progress = terminal_progress()};
  for (const std::string& flag : arguments.shapes) {
    const auto [name, sizes] = split_assignment(flag);
    std::vector<Dimension>& shape = options.shapes[name] = {};
    bool readable = !name.empty();
    for (const std::string& item : split_list(sizes)) {
      const auto size = parse_number<std::int64_t>(item);
      readable &= size ? *size >= 0 : !item.empty() && std::isdigit(static_cast<unsigned char>(item[0])) == 0;
      shape.push_back(size ? Dimension(*size) : Dimension(item == "?" ? "" : item));
    }
    if (!readable) bad_flag("--shape", flag, "write it as x=1,3,640,640, or as x=1,3,height,width");
  }
  for (const std::string& flag : arguments.constants) {
    const auto [name, value] = split_assignment(flag);
    const Tensor& tensor = options.constants[name] = parse_constant(value);
    if (name.empty() || !tensor) bad_flag("--constant", flag, "write it as sr=16000, axes=0,2 or table=file.npy");
  }
  return options;
}

bool names_saved_model(const Arguments& arguments) {
  if (!is_executable_file(MappedFile::open(arguments.model)->bytes())) return false;
  const Arguments usual;
  const auto compile_flags = [](const Arguments& flags) {
    return std::tie(flags.shapes, flags.constants, flags.values, flags.target, flags.precision, flags.opt_level,
                    flags.passes);
  };
  if (compile_flags(arguments) == compile_flags(usual)) return true;
  fail({.code = ErrorCode::bad_option,
        .cause = "the file is compiled already, so flags that steer the compiler cannot apply",
        .remedy = "give them to `isomorph compile`, with the ONNX file; --input sets sizes",
        .where = arguments.model});
}

void refuse_to_replace_model(const Arguments& arguments, std::string_view flag, const std::string& path) {
  std::error_code absent;
  if (!std::filesystem::equivalent(path, arguments.model, absent)) return;
  fail({.code = ErrorCode::bad_option,
        .cause = "the result would replace the model itself",
        .remedy = fmt::format("name another file with {}", flag),
        .where = path});
}

void SizeChooser::learn(const ValueInfo& input, const Extents& shape) {
  if (!input.shape || input.shape->size() != shape.size()) return;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (const auto* name = std::get_if<std::string>(&(*input.shape)[axis])) named_.emplace(*name, shape[axis]);
  }
}

Extents SizeChooser::choose(const ValueInfo& input) {
  Extents shape;
  for (const Dimension& dimension : *input.shape) {
    const auto* name = std::get_if<std::string>(&dimension);
    if (name == nullptr) {
      shape.push_back(std::get<std::int64_t>(dimension));
      continue;
    }
    const std::int64_t usual = shape.empty() || name->find("batch") != std::string::npos ? 1 : 64;
    shape.push_back(name->empty() || *name == "?" ? usual : named_.emplace(*name, usual).first->second);
  }
  return shape;
}

double seconds_of(const std::function<void()>& work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

double quantile(std::vector<double> values, double share) {
  const auto place = values.begin() + static_cast<std::ptrdiff_t>(share * static_cast<double>(values.size() - 1));
  std::ranges::nth_element(values, place);
  return *place;
}

Session::Session(const Arguments& arguments)
    : options(options_of(arguments)), model(open(arguments)), arguments_(arguments) {
  for (const std::string& warning : model.signature().warnings) print_note("warning: " + warning);
  make_feeds();
}

Model Session::open(const Arguments& arguments) {
  std::optional<Model> compiled;
  compile_seconds = seconds_of([&] {
    compiled = names_saved_model(arguments) ? Model::load(arguments.model, options.threads)
                                            : Model::compile(ModelSource{arguments.model}, options);
  });
  return *compiled;
}

void Session::make_feeds() {
  const Signature& signature = model.signature();
  for (const std::string& flag : arguments_.inputs) {
    for (const auto& [name, tensor] : read_inputs(flag, signature)) {
      if (!options.constants.contains(name)) values_[name] = tensor;
    }
  }
  SizeChooser sizes;
  for (const ValueInfo& input : signature.inputs) {
    const auto given = values_.find(input.name);
    if (given == values_.end()) continue;
    given->second = as_type(input.dtype, given->second.tensor());
    sizes.learn(input, given->second.tensor().shape());
  }
  std::mt19937_64 generator(arguments_.seed.value_or(0));
  for (const ValueInfo& input : signature.inputs) {
    if (values_.contains(input.name) || input.optional) continue;
    if (input.kind != Object::Kind::tensor || !input.shape) {
      fail({.code = ErrorCode::bad_input,
            .cause = fmt::format("no value can be made up for the input \"{}\", {}", input.name, to_string(input)),
            .remedy = "give it with --input, or its shape with --shape; sequences and maps need Python"});
    }
    const Tensor tensor = random_tensor(input.dtype, sizes.choose(input), generator);
    values_[input.name] = tensor;
    random_inputs.push_back(input.name);
    print_note(
        fmt::format("note: the input \"{}\" is random, {}", input.name, describe(tensor.dtype(), tensor.shape())));
  }
  for (const auto& [name, value] : values_) feeds.push_back({name, value});
}

void Session::repeat(const std::function<void(bool)>& run) const {
  constexpr int least_runs = 3;
  constexpr int most_runs = 100'000;
  run(true);
  double spent = 0;
  const auto wants_more = [&](int done) {
    if (arguments_.runs > 0) return done < arguments_.runs;
    return done < least_runs || (spent < arguments_.seconds && done < most_runs);
  };
  for (int done = 0; wants_more(done); ++done) spent += seconds_of([&] { run(false); });
}

std::string Session::start_text() const {
  const char* loaded = names_saved_model(arguments_) ? "loaded" : "loaded from the cache";
  return fmt::format("{} in {}", model.compiles() > 0 ? "compiled" : loaded, duration_text(compile_seconds));
}

}  // namespace isomorph::cli
