"""One trial as a function: frozen inputs in, new objects and a result out."""
