"""What makes a score lie: identifiers, leaks, copies, time order and repeated entities."""
