from gputax.cli import main

raise SystemExit(main())
