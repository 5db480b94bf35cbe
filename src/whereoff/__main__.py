from whereoff.cli.app import main

main()
