add_layer(driver USES isomorph_bytecode isomorph_frontends isomorph_cache ${CMAKE_DL_LIBS})
target_compile_definitions(driver_objects PRIVATE ISOMORPH_VERSION="${PROJECT_VERSION}")

# The code generator is opened at run time, so the driver sees its header but does not link it.
file(CREATE_LINK ${PROJECT_SOURCE_DIR}/src/codegen ${PROJECT_BINARY_DIR}/layers/driver/codegen SYMBOLIC)
