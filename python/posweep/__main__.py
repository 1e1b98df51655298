from posweep.launcher import main

main()
