from seealike.cli import main

raise SystemExit(main())
