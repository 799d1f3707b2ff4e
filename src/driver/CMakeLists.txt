add_layer(driver USES isomorph_bytecode isomorph_codegen isomorph_frontends isomorph_cache)
target_compile_definitions(driver_objects PRIVATE ISOMORPH_VERSION="${PROJECT_VERSION}")
