#include "runtime/executable_file.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <cstring>

#include "os/pages.h"
#include "runtime/description.h"
#include "runtime/thread_pool.h"
#include "support/file_formats.h"

namespace isomorph {
namespace {

static_assert(std::endian::native == std::endian::little);

using Bytes = std::span<const std::byte>;

struct Header {
  std::array<char, 8> magic{'i', 's', 'o', 'm', 'o', 'r', 'p', 'h'};
  std::uint64_t version = 2;  ///< Rises with each release that adds a field or an enumerator.
  std::uint64_t file_bytes = 0;
  std::uint64_t description_bytes = 0;

  std::size_t elements_start() const {
    return round_up(static_cast<std::int64_t>(sizeof(Header) + description_bytes), constant_alignment);
  }
};

/// The checksum is the digest of the digests of pieces, so that threads can share the work.
constexpr std::size_t piece_bytes = 1 << 20;

Digest checksum_of(Bytes bytes, int threads) {
  constexpr int least_pieces_per_thread = 4;
  const std::int64_t pieces = ceil_div(std::ssize(bytes), piece_bytes);
  std::vector<Digest> digests(pieces);
  const auto digest_some = [&](std::int64_t begin, std::int64_t end) {
    for (std::int64_t number = begin; number < end; ++number) {
      const Bytes rest = bytes.subspan(number * piece_bytes);
      digests[number] = digest_of(rest.first(std::min(piece_bytes, rest.size())));
    }
  };
  run_in_parallel(pieces, std::min<std::int64_t>(threads, ceil_div(pieces, least_pieces_per_thread)), digest_some);
  return digest_of(std::as_bytes(std::span(digests)));
}

/// Passes bytes on, and at last their checksum.
class SummingSink {
 public:
  explicit SummingSink(const ByteSink& write) : write_(write) {}

  void add(Bytes bytes) {
    while (!bytes.empty()) {
      const Bytes part = bytes.first(std::min(bytes.size(), piece_bytes - piece_.size()));
      piece_.insert(piece_.end(), part.begin(), part.end());
      bytes = bytes.subspan(part.size());
      if (piece_.size() == piece_bytes) flush();
    }
  }

  void align() {
    piece_.resize(round_up(std::ssize(piece_), constant_alignment));
    if (piece_.size() == piece_bytes) flush();
  }

  void finish() {
    if (!piece_.empty()) flush();
    const Digest checksum = digest_of(std::as_bytes(std::span(digests_)));
    write_(std::as_bytes(std::span(&checksum, 1)));
  }

 private:
  void flush() {
    digests_.push_back(digest_of(piece_));
    write_(piece_);
    piece_.clear();
  }

  const ByteSink& write_;
  std::vector<std::byte> piece_;
  std::vector<Digest> digests_;
};

/// Enough to tell its format.
std::vector<std::byte> start_of(const File& file) {
  std::vector<std::byte> start(std::min(file.status().size, page_size()));
  file.read(0, start);
  return start;
}

/// From the start of a file of that size.
Header checked_header(Bytes start, std::size_t size) {
  if (!is_executable_file(start)) {
    if (const auto format = guess_format(start))
      refuse_file(fmt::format("the file is no compiled model, but {}", format->what), std::string(format->remedy));
    refuse_file("the file is no compiled model", "make one from an ONNX file, with `isomorph compile` or `save`");
  }
  Header header;
  if (size < sizeof header + sizeof(Digest)) refuse_file("the file is cut short");
  std::memcpy(&header, start.data(), sizeof header);
  if (header.version > Header().version) {
    refuse_file(fmt::format("the file has format {}, and the newest that this release reads is {}", header.version,
                            Header().version),
                newer_release_remedy);
  }
  if (size != header.file_bytes) {
    refuse_file(fmt::format("the file is {}: it has {} bytes, but should have {}",
                            size < header.file_bytes ? "cut short" : "damaged", size, header.file_bytes));
  }
  return header;
}

/// On several threads, as filling fresh pages takes longer than all the rest of a load.
void read_whole(const File& file, std::span<std::byte> copy, int threads) {
  const auto read_pieces = [&](std::size_t begin, std::size_t end) {
    const auto rest = copy.subspan(begin * file_piece_bytes);
    file.read(begin * file_piece_bytes, rest.first(std::min((end - begin) * file_piece_bytes, rest.size())));
  };
  const std::int64_t pieces = ceil_div(std::ssize(copy), file_piece_bytes);
  std::atomic<bool> failed = false;
  run_in_parallel(pieces, std::min<std::int64_t>(threads, pieces), [&](std::int64_t begin, std::int64_t end) {
    try {
      read_pieces(begin, end);
    } catch (const std::exception&) {
      failed = true;
    }
  });
  if (failed) read_pieces(0, pieces);  // On this thread, which may throw.
}

std::vector<Executable> read(Bytes file, const std::shared_ptr<const void>& owner, int threads) {
  const Header header = checked_header(file, file.size());
  const Bytes content = file.first(file.size() - sizeof(Digest));
  Digest checksum;
  std::memcpy(&checksum, file.last(sizeof checksum).data(), sizeof checksum);
  if (checksum != checksum_of(content, threads) || header.description_bytes > content.size() ||
      header.elements_start() > content.size()) {
    refuse_file("the file is damaged: its checksum is wrong");
  }
  const Bytes description = content.subspan(sizeof header, header.description_bytes);
  std::vector<Executable> executables = read_description(description, content.subspan(header.elements_start()), owner);
  if (executables.empty()) refuse_file("the file holds no program");
  MappedFile::release_pages(description);
  return executables;
}

}  // namespace

void write_executables(std::span<const Executable> executables, const ByteSink& write) {
  const Description description = describe(executables);
  Header header{.description_bytes = description.bytes.size()};
  header.file_bytes = header.elements_start() + description.element_bytes + sizeof(Digest);
  SummingSink sink(write);
  sink.add(std::as_bytes(std::span(&header, 1)));
  sink.add(std::as_bytes(std::span(description.bytes)));
  sink.align();
  for (const Tensor& constant : description.constants) {
    sink.add(constant.bytes());
    sink.align();
  }
  sink.finish();
}

bool is_executable_file(Bytes bytes) {
  const auto magic = Header().magic;
  if (bytes.size() < magic.size() || std::memcmp(bytes.data(), magic.data(), magic.size()) != 0) return false;
  // IR text starts with the same word, and goes on with more text where a version has zeros.
  const Bytes version =
      bytes.subspan(magic.size()).first(std::min(bytes.size() - magic.size(), sizeof(Header::version)));
  return version.size() < 2 || !std::ranges::all_of(version, [](std::byte byte) { return byte >= std::byte{'\t'}; });
}

bool is_executable_file(const File& file) { return is_executable_file(start_of(file)); }

std::vector<Executable> read_executables(const std::shared_ptr<const MappedFile>& file, int threads) {
  prefer_huge_pages(file->bytes().data(), file->bytes().size());
  return read(file->bytes(), file, threads);
}

std::vector<Executable> read_executables(const File& file, int threads) {
  const std::size_t size = file.status().size;
  checked_header(start_of(file), size);
  // If the file is written over meanwhile, the checksum tells.
  const auto copy = std::make_shared<Pages>(Pages::reserved(size));
  read_whole(file, {copy->data(), size}, threads);
  return read({copy->data(), size}, copy, threads);
}

std::vector<Executable> read_executables(Bytes bytes, int threads) {
  checked_header(bytes, bytes.size());
  const auto copy = std::make_shared<Pages>(Pages::resident(bytes.size()));
  std::memcpy(copy->data(), bytes.data(), bytes.size());
  return read({copy->data(), bytes.size()}, copy, threads);
}

}  // namespace isomorph
