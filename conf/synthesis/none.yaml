# The recognizer gets the enrolled photo alone.
{}
