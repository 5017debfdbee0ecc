from forebandit.cli.main import main

main()
