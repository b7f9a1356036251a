import sys

if not sys.flags.safe_path:
    del sys.path[0]  # `python -m` puts the working folder there

from active_il.cli.main import main

raise SystemExit(main())
