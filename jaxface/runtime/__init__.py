"""What every stage needs: errors, compiled programs, devices, memory and the terminal."""
