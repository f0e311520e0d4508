"""One module for each thing that must hold. Each check ends as held, broken or not tried."""
