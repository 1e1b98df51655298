find_package(fmt REQUIRED GLOBAL)
find_package(yaml-cpp REQUIRED GLOBAL)
find_package(OpenSSL REQUIRED COMPONENTS Crypto GLOBAL)
find_package(Threads REQUIRED GLOBAL)
find_package(PkgConfig REQUIRED)
pkg_check_modules(utf8proc REQUIRED IMPORTED_TARGET GLOBAL libutf8proc)

posweep_library(support)
target_link_libraries(posweep_support
  PUBLIC fmt::fmt Threads::Threads
  PRIVATE yaml-cpp::yaml-cpp OpenSSL::Crypto PkgConfig::utf8proc)
set_source_files_properties(process.cpp PROPERTIES
  COMPILE_DEFINITIONS POSWEEP_BUILT_PYTHON="$<IF:$<AND:$<BOOL:${Python_FOUND}>,$<NOT:$<BOOL:${SKBUILD}>>>,${Python_EXECUTABLE},python3>")
