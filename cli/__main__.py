import sys

from cortex_m.cli.main import main

sys.exit(main())
