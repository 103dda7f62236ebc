from fleetmem.cli.main import main

main()
