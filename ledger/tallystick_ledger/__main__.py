from tallystick_ledger.cli import main

main()
