"""From a stored array to the colours and the mask that both methods work on."""
