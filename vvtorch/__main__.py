import sys

from vvtorch.cli import main

sys.exit(main())
