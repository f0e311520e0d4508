"""The edits that findings offer. A wrong repair is far worse than none, so each gives up unless only one is meant."""
