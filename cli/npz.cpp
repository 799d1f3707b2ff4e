#include <minizip/unzip.h>
#include <minizip/zip.h>

#include <memory>

#include "npy.h"
#include "os/atomic_file.h"
#include "os/mapped_file.h"
#include "output_files.h"
#include "support/error.h"

namespace isomorph::cli {
namespace {

constexpr std::size_t piece_bytes = 1 << 16;

void expect_readable(bool holds) {
  if (holds) return;
  fail({.code = ErrorCode::bad_file,
        .cause = "the file is damaged, or is no .npz file",
        .remedy = "save the arrays with numpy.savez"});
}

std::string member_name(unzFile archive) {
  std::string piece(piece_bytes, '\0');
  unz_file_info64 info;
  expect_readable(unzGetCurrentFileInfo64(archive, &info, piece.data(), piece.size(), nullptr, 0, nullptr, 0) ==
                  UNZ_OK);
  std::string name = piece.substr(0, info.size_filename);
  if (name.ends_with(".npy")) name.resize(name.size() - 4);
  return name;
}

Tensor read_member(unzFile archive, const std::string& name, const std::string& path) {
  std::string piece(piece_bytes, '\0');
  expect_readable(unzOpenCurrentFile(archive) == UNZ_OK);
  std::string bytes;
  for (int count = 0; (count = unzReadCurrentFile(archive, piece.data(), piece_bytes)) != 0;) {
    expect_readable(count > 0);
    bytes.append(piece, 0, count);
  }
  expect_readable(unzCloseCurrentFile(archive) == UNZ_OK);
  try {
    return decode_npy(bytes);
  } catch (const Error& error) {
    throw error.at("the array \"" + name + "\" in " + path);
  }
}

bool write_member(zipFile archive, const std::string& name, std::string_view bytes) {
  constexpr unsigned utf8_names = 1U << 11;
  bool good = zipOpenNewFileInZip4_64(archive, name.c_str(), nullptr, nullptr, 0, nullptr, 0, nullptr, 0, 0, 0, 0, 0, 0,
                                      nullptr, 0, 0, utf8_names, 1) == ZIP_OK;
  for (std::size_t start = 0; good && start < bytes.size(); start += piece_bytes) {
    good = zipWriteInFileInZip(archive, &bytes[start], std::min(piece_bytes, bytes.size() - start)) == ZIP_OK;
  }
  return good && zipCloseFileInZip(archive) == ZIP_OK;
}

}  // namespace

NamedTensors read_npz(const std::string& path, const std::function<bool(const std::string& name)>& wanted) {
  // An archive of no arrays is just its last record, which minizip refuses.
  const auto file = MappedFile::open(path);
  const std::string_view bytes(reinterpret_cast<const char*>(file->bytes().data()), file->bytes().size());
  if (bytes.starts_with("PK\x05\x06")) return {};
  const std::unique_ptr<void, int (*)(unzFile)> archive(unzOpen64(path.c_str()), unzClose);
  try {
    unz_global_info64 info;
    expect_readable(archive && unzGetGlobalInfo64(archive.get(), &info) == UNZ_OK);
    NamedTensors tensors;
    while (tensors.size() < info.number_entry) {
      if (!tensors.empty()) expect_readable(unzGoToNextFile(archive.get()) == UNZ_OK);
      const std::string name = member_name(archive.get());
      tensors.emplace_back(name, wanted(name) ? read_member(archive.get(), name, path) : Tensor());
    }
    return tensors;
  } catch (const Error& error) {
    throw error.at(path);
  }
}

void write_npz(const std::string& path, const NamedTensors& tensors, FileUse use) {
  const auto fill = [&](const std::string& draft) {
    zipFile archive = zipOpen64(draft.c_str(), APPEND_STATUS_CREATE);
    bool good = archive != nullptr;
    for (const auto& [name, tensor] : tensors) good = good && write_member(archive, name + ".npy", encode_npy(tensor));
    expect_written(zipClose(archive, nullptr) == ZIP_OK && good, path);
  };
  write_file(path, fill, use);
}

}  // namespace isomorph::cli
