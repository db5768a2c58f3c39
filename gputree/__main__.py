import sys

from gputree.cli.app import main

sys.exit(main())
