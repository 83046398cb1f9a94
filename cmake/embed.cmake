# Writes OUTPUT, a C file that holds the text of FILES under their paths relative to ROOT.
set(source "#include \"base/embedded.h\"\nconst EmbeddedFile embedded_files[] = {\n")
foreach(path IN LISTS FILES)
  file(RELATIVE_PATH name ${ROOT} ${path})
  file(READ ${path} bytes HEX)
  string(REGEX REPLACE "(..)" "\\\\x\\1" bytes "${bytes}")
  string(APPEND source "    {\"${name}\", \"${bytes}\"},\n")
endforeach()
file(WRITE ${OUTPUT} "${source}    {0, 0},\n};\n")
