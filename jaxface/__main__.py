from jaxface.cli import main

main()
