# What `cmake --install` and `cpack` give: the program, and the libraries and headers with which an
# outside project builds a posweep that knows its own encodings.
include(CMakePackageConfigHelpers)

install(TARGETS posweep)
install(DIRECTORY python/posweep DESTINATION share PATTERN __pycache__ EXCLUDE)

add_library(posweep_program INTERFACE)
target_link_libraries(posweep_program INTERFACE posweep_launch)
target_include_directories(posweep_program INTERFACE $<INSTALL_INTERFACE:include/posweep>)
target_compile_features(posweep_program INTERFACE cxx_std_20)

foreach(name IN ITEMS support datasets analysis dist collectives torch encodings cpu_kernels gpu_kernels trainer launch program)
  if(TARGET posweep_${name})
    set_target_properties(posweep_${name} PROPERTIES EXPORT_NAME ${name})
    install(TARGETS posweep_${name} EXPORT posweep ARCHIVE DESTINATION lib/posweep)
  endif()
endforeach()
install(EXPORT posweep NAMESPACE posweep:: FILE posweep-targets.cmake DESTINATION lib/cmake/posweep)

set(POSWEEP_PUBLIC_HEADERS
    encodings/absolute.h encodings/blocks.h encodings/encoding.h encodings/frequencies.h
    encodings/parameters.h encodings/positions.h encodings/table.h launch/program.h
    support/config.h support/errors.h support/options.h support/random.h)
foreach(header IN LISTS POSWEEP_PUBLIC_HEADERS)
  cmake_path(GET header PARENT_PATH folder)
  install(FILES ${header} DESTINATION include/posweep/${folder})
endforeach()
install(FILES LICENSE DESTINATION share/doc/posweep)
install(DIRECTORY docs examples DESTINATION share/doc/posweep)

set(POSWEEP_USES_CURL OFF)
if(TARGET CURL::libcurl)
  set(POSWEEP_USES_CURL ON)
endif()
configure_file(cmake/posweep-config.cmake.in package/posweep-config.cmake @ONLY)
write_basic_package_version_file(package/posweep-config-version.cmake COMPATIBILITY SameMinorVersion)
install(DIRECTORY ${PROJECT_BINARY_DIR}/package/ DESTINATION lib/cmake/posweep)

set(CPACK_GENERATOR TGZ)
set(CPACK_PACKAGE_FILE_NAME posweep-${PROJECT_VERSION}-${CMAKE_SYSTEM_NAME}-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_VERBATIM_VARIABLES ON)
include(CPack)
