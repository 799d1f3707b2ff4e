# Run as a script. Writes OUTPUT, which defines a digest of all under SOURCES: the cache tells builds apart by it.
file(GLOB_RECURSE files ${SOURCES}/*)
foreach(file IN LISTS files)
  file(SHA1 ${file} digest)
  string(APPEND digests ${digest})
endforeach()
string(SHA1 digest "${digests}")
file(WRITE ${OUTPUT} "#include \"cache/disk_cache.h\"\nstd::string_view isomorph::build_digest() { return \"${digest}\"; }\n")
