"""`python -m modelbuild.toolchains.pin NAME [PLATFORM]...` writes a toolchain's pins."""

from modelbuild.engine.toolchains.pin import main

if __name__ == "__main__":
    main()
