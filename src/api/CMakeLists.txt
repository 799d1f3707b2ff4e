# The C interface, as libisomorph_runtime (static and shared) and, with the compiler, as libisomorph.
add_library(api_objects OBJECT dlpack.cpp model.cpp status.cpp value.cpp)
target_include_directories(api_objects PRIVATE ${PROJECT_SOURCE_DIR}/include)
target_compile_definitions(api_objects PRIVATE ISOMORPH_VERSION="${PROJECT_VERSION}")
target_link_libraries(api_objects PRIVATE isomorph_runtime)

function(publish target export_name file_name)
  set_target_properties(${target} PROPERTIES EXPORT_NAME ${export_name} OUTPUT_NAME ${file_name} SOVERSION 1
                                             LINKER_LANGUAGE CXX)
  target_include_directories(${target} PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
  # The pool's threads never end, so their code must stay loaded.
  target_link_options(${target} PRIVATE
                      LINKER:--no-undefined,-z,nodelete,--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
  install(TARGETS ${target} EXPORT isomorph INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
endfunction()

function(describe_for_pkg_config name description)
  cmake_path(RELATIVE_PATH CMAKE_INSTALL_FULL_INCLUDEDIR BASE_DIRECTORY ${CMAKE_INSTALL_FULL_LIBDIR}
             OUTPUT_VARIABLE headers)
  configure_file(library.pc.in ${name}.pc @ONLY)
  install(FILES ${CMAKE_CURRENT_BINARY_DIR}/${name}.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
endfunction()

add_library(runtime_shared SHARED)
target_link_libraries(runtime_shared PRIVATE api_objects isomorph_runtime)
publish(runtime_shared runtime isomorph_runtime)
describe_for_pkg_config(isomorph_runtime "Runs models that isomorph has compiled")

# Builtins register themselves, and a linker would skip them if they were members of their own. So there is one member.
set(objects $<TARGET_OBJECTS:api_objects> $<TARGET_OBJECTS:runtime_objects> $<TARGET_OBJECTS:support_objects>
            $<TARGET_FILE:os_objects>)
add_custom_command(OUTPUT runtime.o COMMAND ${CMAKE_LINKER} -r --discard-all ${WRAP_STATICS} -o runtime.o ${objects}
                   DEPENDS api_objects runtime_objects os_objects support_objects ${objects} COMMAND_EXPAND_LISTS)
add_library(runtime_static STATIC runtime.o)
target_link_libraries(runtime_static INTERFACE -lre2 -lfmt -lstdc++ -lm)
publish(runtime_static runtime_static isomorph_runtime)

add_executable(run_example ${PROJECT_SOURCE_DIR}/examples/deploy/run.c)
target_link_libraries(run_example PRIVATE runtime_shared)

if(NOT ISOMORPH_RUNTIME_ONLY)
  add_library(isomorph_api SHARED compiler.cpp)
  target_link_libraries(isomorph_api PRIVATE api_objects isomorph_driver)
  publish(isomorph_api isomorph isomorph)
  describe_for_pkg_config(isomorph "Compiles ONNX models for CPUs, and runs them")
  install(TARGETS isomorph back_end)
endif()

include(CMakePackageConfigHelpers)
set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/isomorph)
write_basic_package_version_file(isomorph-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/isomorph-config-version.cmake DESTINATION ${package_folder})
install(EXPORT isomorph NAMESPACE isomorph:: FILE isomorph-config.cmake DESTINATION ${package_folder})
install(DIRECTORY ${PROJECT_SOURCE_DIR}/include/ TYPE INCLUDE)
