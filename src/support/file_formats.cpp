#include "support/file_formats.h"

#include <algorithm>
#include <array>
#include <string>

namespace isomorph {
namespace {

using namespace std::string_view_literals;

constexpr std::size_t examined_bytes = 4096;

/// A file has the format if `magic` lies at `offset`, and `clue` anywhere near its start.
struct Mark {
  FileFormat format;
  std::string_view magic;
  std::string_view clue = {};
  std::size_t offset = 0;
};

constexpr std::string_view download = "download the model itself, from the link to the raw file";
constexpr std::string_view from_torch = "load it in PyTorch, and export it with torch.onnx.export";
constexpr std::string_view from_tensorflow = "convert it to ONNX with tf2onnx";
constexpr std::string_view from_original = "give the ONNX file that it was made from";
constexpr std::string_view unpack = "unpack it, and give the .onnx file";
constexpr std::string_view not_an_input = "give the model's file; the command takes inputs with --input";
constexpr std::string_view zip = "PK\x03\x04";

constexpr FileFormat tensorflow_graph{"a TensorFlow graph", from_tensorflow};
constexpr FileFormat onnx_json{"ONNX text in JSON", "convert it: onnx.save(onnx.load(path, \"json\"), \"m.onnx\")"};
constexpr FileFormat onnx_text{"ONNX text", "convert it: onnx.save(onnx.parser.parse_model(text), \"m.onnx\")"};
constexpr FileFormat textproto{"ONNX text in protobuf's text format",
                               "convert it: onnx.save(onnx.load(path, \"textproto\"), \"m.onnx\")"};
constexpr FileFormat ir_text{"a program in isomorph's IR text", "compile it; its first line must be `isomorph 1`"};
constexpr FileFormat html{"an HTML page", download};
constexpr FileFormat json{"a JSON file", "give the .onnx file itself, which may lie beside it"};
constexpr FileFormat pickle{"a Python pickle", "export the model in it to ONNX, with torch.onnx.export or skl2onnx"};
constexpr FileFormat utf16{"text in UTF-16", "fetch the file again as binary: PowerShell's > spoils it"};

constexpr auto binary_marks = std::to_array<Mark>({
    {{"a model in ONNX Runtime's own .ort format", from_original}, "ORTM", {}, 4},
    {{"a TensorFlow Lite model", "convert it to ONNX with tf2onnx --tflite"}, "TFL3", {}, 4},
    {{"an ExecuTorch program", "export the original model with torch.onnx.export"}, "ET12", {}, 4},
    {{"a safetensors file, which holds weights but no graph", "use an ONNX export of the model"}, "\0\0\0\0{"sv, {}, 4},
    {{"a GGUF file", "use an ONNX export of the model"}, "GGUF"},
    {{"an HDF5 file, as Keras saves", from_tensorflow}, "\x89HDF"},
    {{"a TensorRT engine", from_original}, "ftrt"},
    {{"a PyTorch checkpoint (a zip file)", from_torch}, zip, "data.pkl"},
    {{"a program from torch.export (a zip file)", from_torch}, zip, "archive_format"},
    {{"a Keras model (a zip file)", "load it in Keras, and export it with format=\"onnx\""}, zip, "keras_version"},
    {{"an archive of NumPy arrays (.npz)", not_an_input}, zip, ".npy"},
    {{"a zip file", "unzip it; if it is a PyTorch checkpoint, export it with torch.onnx.export"}, zip},
    {{"an empty zip file", "download or export the model again"}, "PK\x05\x06"},
    {{"a gzip file", "unpack it with gunzip, or with tar if it is an archive"}, "\x1f\x8b"},
    {{"a bzip2 file", unpack}, "BZh"},
    {{"an xz file", unpack}, "\xfd\x37zXZ"},
    {{"a Zstandard file", unpack}, "\x28\xb5\x2f\xfd"},
    {{"a 7z archive", unpack}, "7z\xbc\xaf"},
    {{"a tar archive", unpack}, "ustar", {}, 257},
    {{"a NumPy array (.npy)", not_an_input}, "\x93NUMPY"},
    {{"a PNG image", not_an_input}, "\x89PNG"},
    {{"a JPEG image", not_an_input}, "\xff\xd8\xff"},
    {{"a program or a shared library", from_original}, "\177ELF"},
    {pickle, "\x80\x02"},
    {pickle, "\x80\x03"},
    {pickle, "\x80\x04"},
    {pickle, "\x80\x05"},
    {utf16, "\xff\xfe"},
    {utf16, "\xfe\xff"},
    // Protobuf messages have no magic. These go by their first field.
    {{"a TensorFlow SavedModel", from_tensorflow}, "\x08\x01\x12"},
    {tensorflow_graph, "\x0a", "\x12\x0bPlaceholder"},
    {tensorflow_graph, "\x0a", "\x12\005Const"},
    {{"a PaddlePaddle model", "convert it with paddle2onnx"}, "\x0a", "\x08\0\x10\xff\xff\xff\xff"sv},
});

/// For text in small letters, from its first word on.
constexpr auto text_marks = std::to_array<Mark>({
    {{"a Git LFS pointer", "run `git lfs pull` in its repository, or download the file itself"}, git_lfs_start},
    {ir_text, "isomorph"},
    {ir_text, "//", "\nisomorph"},
    {html, "<!doctype html"},
    {html, "<", "<html"},
    {{"an OpenVINO model", from_original}, "<", "<net "},
    {{"an XML file, such as a server's error", download}, "<?xml"},
    {onnx_json, "{", "\"ir_version\""},
    {onnx_json, "{", "\"irversion\""},
    {json, "{"},
    {json, "["},
    {onnx_text, "<", "ir_version"},
    {textproto, "ir_version:"},
    {onnx_text, "", "=>"},
    {textproto, "", "ir_version:"},
    {{"a TensorFlow graph as text", from_tensorflow}, "node {", "op:"},
    {{"an ncnn model", from_original}, "7767517"},
    {{"a text file", "check the path, and download or export the model again"}, ""},
});

std::optional<FileFormat> first_match(std::span<const Mark> marks, std::string_view start) {
  for (const auto& [format, magic, clue, offset] : marks) {
    const bool has_magic = offset <= start.size() && start.substr(offset).starts_with(magic);
    if (has_magic && start.find(clue) != std::string_view::npos) return format;
  }
  return std::nullopt;
}

bool is_text(std::string_view start) {
  const auto is_control = [](unsigned char byte) { return byte < ' ' && (byte < '\t' || byte > '\r'); };
  return std::ranges::none_of(start, is_control);
}

std::string plain_text(std::string_view start) {
  if (start.starts_with("\xef\xbb\xbf")) start.remove_prefix(3);
  std::string text(start.substr(std::min(start.find_first_not_of(" \t\r\n"), start.size())));
  for (char& letter : text) letter = letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter - 'A' + 'a') : letter;
  return text;
}

/// Drops a varint from the front.
void skip_number(std::string_view& bytes) {
  while (!bytes.empty() && (bytes[0] & 0x80) != 0) bytes.remove_prefix(1);
  bytes.remove_prefix(std::min<std::size_t>(bytes.size(), 1));
}

/// A model starts with one number, its version. A tensor starts with its sizes, and then a number for its type.
std::optional<FileFormat> guess_onnx_message(std::string_view start) {
  int numbers = 0;
  for (; start.starts_with('\x08'); ++numbers) skip_number(start = start.substr(1));
  if (start.size() > 2 && start[0] == '\x10' && start[1] > 0 && start[1] < ' ')
    return FileFormat{onnx_tensor_format, not_an_input};
  if (numbers != 1 || start.empty()) return std::nullopt;
  const bool has_producer = start[0] == '\x12';
  if (!has_producer && start.find_first_of("\x1a\x22\x28\x32\x3a\x42") != 0) return std::nullopt;
  skip_number(start = start.substr(1));
  // Where ONNX has its producer's name, Core ML has a message.
  if (has_producer && start.starts_with('\x0a'))
    return FileFormat{"a Core ML model", "use an ONNX export of the model"};
  return FileFormat{onnx_model_format, "compile it: `load` takes what `save` or `isomorph compile` writes"};
}

}  // namespace

std::optional<FileFormat> guess_format(std::span<const std::byte> file) {
  const std::string_view start(reinterpret_cast<const char*>(file.data()), std::min(file.size(), examined_bytes));
  if (start.empty()) return std::nullopt;
  if (const auto format = first_match(binary_marks, start)) return format;
  return is_text(start) ? first_match(text_marks, plain_text(start)) : guess_onnx_message(start);
}

}  // namespace isomorph
