def test_loader_processes(run_in_own_process):
    """Forking a process that holds the whole suite's libraries, browser and memory has ended it without a word."""
    run_in_own_process("forking_cases.py")
