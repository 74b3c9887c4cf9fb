// Resolves a name with the C library that it was linked to.
#include <netdb.h>
#include <stdio.h>

int main(int argc, char** argv) {
  struct addrinfo* found = NULL;
  const int error = argc == 2 ? getaddrinfo(argv[1], NULL, NULL, &found) : EAI_NONAME;
  if (error != 0) {
    fprintf(stderr, "%s\n", gai_strerror(error));
    return 1;
  }
  freeaddrinfo(found);
  return 0;
}
