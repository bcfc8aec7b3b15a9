import sys

from shapeguard.project.command import main

if __name__ == "__main__":
    sys.exit(main())
