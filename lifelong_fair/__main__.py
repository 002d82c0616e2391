from lifelong_fair.cli.main import main

raise SystemExit(main())
