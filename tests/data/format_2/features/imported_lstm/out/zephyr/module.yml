name: stored
build:
  cmake: .
