# Writes OUTPUT, which defines the full version: VERSION and a checksum of the files under SOURCES.
file(GLOB_RECURSE files ${SOURCES}/*.cpp ${SOURCES}/*.cu ${SOURCES}/*.h ${SOURCES}/*.inc)
foreach(source ${files})
  file(SHA1 ${source} checksum)
  string(APPEND checksums ${checksum})
endforeach()
string(SHA1 checksum "${checksums}")
string(SUBSTRING ${checksum} 0 8 checksum)
file(WRITE ${OUTPUT} "#include \"weft/base/version.h\"\n"
                     "const char* weft::full_version() { return \"${VERSION}+${checksum}\"; }\n")
