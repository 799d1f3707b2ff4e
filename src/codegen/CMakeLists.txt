# The code generator is a library of its own, which the driver opens only when it has something to compile.
find_package(LLVM 22.1 REQUIRED CONFIG HINTS /usr/lib/llvm-22)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(isomorph_codegen SHARED ${sources} ${PROJECT_SOURCE_DIR}/src/os/posix/exhaustion.cpp)
set_target_properties(isomorph_codegen PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
target_include_directories(isomorph_codegen PUBLIC ${PROJECT_SOURCE_DIR}/src)
target_include_directories(isomorph_codegen SYSTEM PRIVATE ${LLVM_INCLUDE_DIRS})
# LLVM's headers must agree with its library, which has no assertions.
target_compile_definitions(isomorph_codegen PRIVATE NDEBUG)
target_link_libraries(isomorph_codegen PRIVATE isomorph_support)
if(SKBUILD)
  # A wheel has an LLVM of its own, hidden from any other in the process.
  llvm_map_components_to_libnames(components X86 AArch64 passes)
  target_link_libraries(isomorph_codegen PRIVATE ${components})
  target_link_options(isomorph_codegen PRIVATE LINKER:--as-needed,-Bsymbolic)
else()
  target_link_libraries(isomorph_codegen PRIVATE LLVM)
endif()
target_link_options(isomorph_codegen PRIVATE LINKER:--no-undefined,--exclude-libs=ALL,--gc-sections)
