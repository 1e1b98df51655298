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

# The program finds its Python package from its own folder. In a wheel it lies inside the package.
if(SKBUILD)
  set(package ..)
else()
  set(package ../share/posweep)
  file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/share)
  file(CREATE_LINK ${PROJECT_SOURCE_DIR}/python/posweep ${PROJECT_BINARY_DIR}/share/posweep SYMBOLIC)
endif()
set(python python3)
if(Python_FOUND AND NOT SKBUILD)
  set(python ${Python_EXECUTABLE})
endif()
set_source_files_properties(python.cpp PROPERTIES
  COMPILE_DEFINITIONS "POSWEEP_BUILT_PYTHON=\"${python}\";POSWEEP_PACKAGE=\"${package}\"")
