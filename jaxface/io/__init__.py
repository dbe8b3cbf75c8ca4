"""Reading and writing files. The numerical code imports nothing from here."""
