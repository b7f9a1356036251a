from active_il.cli.main import main

raise SystemExit(main())
