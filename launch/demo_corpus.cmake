# Writes the demo's corpus to OUTPUT: the manual that CMake installs (Copyright Kitware, Inc. and
# contributors, BSD 3-Clause licence).
set(manual "${CMAKE_ROOT}/Help")
file(GLOB_RECURSE pages RELATIVE "${manual}" "${manual}/*.rst")

# Shuffled, so that the end, which is held out for validation, is like the rest.
set(shuffled)
foreach(page IN LISTS pages)
  string(MD5 key "${page}")
  list(APPEND shuffled "${key}${page}")
endforeach()
list(SORT shuffled)

file(WRITE "${OUTPUT}.part" "")
foreach(entry IN LISTS shuffled)
  string(SUBSTRING "${entry}" 32 -1 page)
  file(READ "${manual}/${page}" text)
  file(APPEND "${OUTPUT}.part" "${text}\n")
endforeach()
file(RENAME "${OUTPUT}.part" "${OUTPUT}")
