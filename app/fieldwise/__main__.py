from fieldwise.cli.main import main

main()
