services:
  common:
    environment: { LANG: C.UTF-8 }
