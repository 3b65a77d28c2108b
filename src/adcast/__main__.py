from adcast.cli.main import main

main()
